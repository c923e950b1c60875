// What `veil predict` writes, and what it must never destroy.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, existsSync, openSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { setTimeout } from 'node:timers/promises'
import { parse } from 'csv-parse/sync'
import { expect, test } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { scoresModel } from '../support/models.js'
import { atEnd, eventually, modelsFolder, newFolder, runVeil, startServer } from '../support/server.js'

const plans = ['one-round']
const [scores, twin, newer] = await Promise.all(
  [{}, { name: 'twin' }, { gain: 2 }].map((options) => scoresModel({ plans, ...options })),
)
const models = await modelsFolder(scores, twin)
const [server, upgraded] = await Promise.all([startServer(models), startServer(await modelsFolder(newer))])
const env = { VEIL_SERVER: server.address, VEIL_KEY_DIR: newFolder() }
const NOWHERE = ['--server', '127.0.0.1:1', '--retry-seconds', '600']

const HEADER = 'id,age,income,hours,region\n'
const ROWS = Array.from({ length: 10 }, (_, at) => `r${at},${at / 10},0.5,0,0\n`)
const folder = newFolder()
const input = join(folder, 'rows.csv')
const setInput = (rows) => writeFileSync(input, HEADER + rows.join(''))
const contentOf = (path) => readFileSync(path, 'utf8')
const rowsIn = (path) => parse(contentOf(path), { columns: true })
const argsFor = (output, ...flags) => ['--model', 'scores', '--output', output, ...flags]
const predict = (...args) => runVeil(['predict', input, ...argsFor(...args)], env)

function start(args, stdio = 'pipe') {
  const child = spawn(process.execPath, [packagePath('dist/cli/main.js'), 'predict', ...args], {
    env: { ...process.env, ...env },
    stdio,
  })
  atEnd(() => child.kill('SIGKILL'))
  return child
}

setInput(ROWS)
const first = await predict(join(folder, 'finished.csv'))
const finished = contentOf(join(folder, 'finished.csv'))
const lines = finished.split(/(?<=\n)/)

function earlier(name, content = finished) {
  setInput(ROWS)
  writeFileSync(join(folder, name), content)
  return join(folder, name)
}

test('ten rows print a count and nothing else, and leave only their salt behind', () => {
  expect(first).toEqual({ status: 0, stdout: '', stderr: '10 answered.\n' })
  const [salt, ...others] = readdirSync(folder).sort()
  expect(others).toEqual(['finished.csv', 'rows.csv'])
  expect(statSync(join(folder, salt)).mode & 0o777).toBe(0o600)
})

test.each([
  ['another model', ROWS, ['--model', 'twin'], /Line 2 .*another model|Line 2 .*of twin/],
  ['another version', ROWS, ['--server', upgraded.address], /Line 2 .* is from version/],
  ['a changed value', ROWS.with(2, 'r2,0.9,0.5,0,0\n'), [], /Line 4 .*other values/],
  ['another order', ROWS.toReversed(), [], /Line 2 .*other values/],
  ['fewer inputs', ROWS.slice(0, 2), [], /Line 4 .*not from these inputs/],
])('--resume refuses %s', async (_, rows, flags, message) => {
  const output = earlier('cut.csv', lines.slice(0, 5).join(''))
  setInput(rows)
  expect(await predict(output, '--resume', ...flags)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(message),
  })
  expect(contentOf(output)).toBe(lines.slice(0, 5).join(''))
})

test.runIf(process.platform === 'linux')(
  '--resume cuts off half a row where, as on Windows, a handle that appends cannot truncate',
  async () => {
    const preload = join(newFolder(), 'windows.mjs')
    writeFileSync(
      preload,
      `import { constants, readFileSync } from 'node:fs'
     import { open } from 'node:fs/promises'
     const handle = await open(process.execPath)
     const prototype = Object.getPrototypeOf(handle)
     await handle.close()
     const { truncate } = prototype
     prototype.truncate = function (length) {
       const [, flags] = /flags:\\s+(\\d+)/.exec(readFileSync('/proc/self/fdinfo/' + this.fd, 'utf8'))
       if (Number.parseInt(flags, 8) & constants.O_APPEND) throw new Error('EPERM')
       return truncate.call(this, length)
     }`,
    )
    const output = earlier('half.csv', finished.slice(0, -20))
    const args = ['predict', input, ...argsFor(output, '--resume')]
    const run = await runVeil(args, { ...env, NODE_OPTIONS: `--import ${preload}` })
    expect(run).toMatchObject({ status: 0, stderr: '10 answered.\n' })
    expect(rowsIn(output).map(({ status }) => status)).toEqual(Array(10).fill('predicted'))
  },
)

test('--resume redoes failed rows, one to a call, and fails while any is left', async () => {
  const output = join(folder, 'redone.csv')
  const withBad = (...places) => ROWS.map((row, at) => (places.includes(at) ? `r${at},7,0,0,0\n` : row))
  setInput(withBad(1, 2, 4))
  await predict(output, '--keep', 'id')
  const before = rowsIn(output)
  writeFileSync(output, contentOf(output).replace(/(?<=\nr8,.{5}).*/s, ''))

  setInput(withBad(4))
  const { status, stderr } = await predict(output, '--keep', 'id', '--resume')
  expect({ status, stderr }).toEqual({
    status: 2,
    stderr: expect.stringMatching(/9 answered, 1 failed\.\n$/),
  })
  const after = rowsIn(output)
  expect(after.map(({ id }) => id)).toEqual(before.map(({ id }) => id))
  expect(after.map(({ label }) => label).join()).toMatch(/^(second,){4},\w+(,first){4}$/)
  expect(after[1].requestId).not.toBe(after[2].requestId)
  expect([0, 3, 5, 6, 7].map((at) => after[at])).toEqual([0, 3, 5, 6, 7].map((at) => before[at]))
})

test('--resume redoes a long table under keys of its own, and deletes them', async () => {
  const output = join(folder, 'long.csv')
  // Three scores each, which is past the 256 that a run decrypts under the stored secret.
  setInput(Array(90).fill('too,short\n'))
  await predict(output)
  const start = server.log.length
  const calls = (name) =>
    server.log.slice(start).filter(({ method, code }) => code && method?.endsWith(name)).length

  setInput(Array(90).fill(ROWS[0]))
  expect(await predict(output, '--resume')).toMatchObject({ status: 0, stderr: '90 answered.\n' })
  await eventually(() => calls('DeleteKeySet') > 0)
  expect(['Predict', 'CommitKeySet', 'DeleteKeySet'].map(calls)).toEqual([90, 1, 1])
})

test('a mistyped path or --keep leaves a finished output as it was', async () => {
  const output = earlier('kept.csv')
  const mistyped = await runVeil(['predict', input, `${input}x`, ...argsFor(output, ...NOWHERE)], env)
  expect(mistyped).toMatchObject({ status: 2, stderr: expect.stringContaining('no such file') })
  expect(await predict(output, '--keep', 'di')).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/no column "di".*left as it was/s),
  })
  expect(contentOf(output)).toBe(finished)
})

test('a second run is refused, a killed one leaves the finished file, and --resume completes it', async () => {
  const output = earlier('busy.csv')
  chmodSync(output, 0o600)
  // Enough blank space for the reader to settle the table's layout, while the pipe stays open.
  const rows = HEADER + ROWS.join('') + `${' '.repeat(2 ** 16)}\n`.repeat(5)
  const running = start(['-', ...argsFor(output)])
  running.stdin.write(rows)
  await eventually(() => existsSync(`${output}.partial`))
  expect(await predict(output, '--resume')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('Another run is writing'),
  })
  running.kill('SIGKILL')
  await once(running, 'exit')
  expect(contentOf(output)).toBe(finished)

  const resumed = start(['-', ...argsFor(output, '--resume')])
  resumed.stdin.end(rows)
  expect(await once(resumed, 'exit')).toEqual([0, null])
  expect(rowsIn(output).map((row) => row.input)).toEqual(ROWS.map((_, at) => `'-:${at + 2}`))
  expect(readdirSync(folder).filter((name) => name.includes('busy'))).toEqual(['busy.csv'])
  expect(statSync(output).mode & 0o777).toBe(0o600)
})

test('an output or a report never replaces what is read', async () => {
  const labels = earlier('labels-idx1-ubyte', 'labels')
  const evaluate = (report) =>
    runVeil(['evaluate', join(models, 'scores'), '--data', input, '--report', report])
  const refusals = await Promise.all([
    predict(input),
    runVeil(['predict', folder, ...argsFor(labels)], env),
    evaluate(input),
    evaluate(labels),
  ])
  expect(refusals).toMatchObject(
    [/also an input/, /would be read as an input/, /also an input/, /other than a report/].map((words) => ({
      status: 2,
      stderr: expect.stringMatching(words),
    })),
  )
  expect([input, labels].map(contentOf)).toEqual([HEADER + ROWS.join(''), 'labels'])
})

test('a mistyped path is refused before a server or a model is needed', async () => {
  const refusals = await Promise.all([
    runVeil(['predict', 'absent.csv', '--model', 'scores', ...NOWHERE]),
    runVeil(['predict', input, ...argsFor('absent/out.csv', ...NOWHERE)]),
    runVeil(['evaluate', 'no-model', '--data', 'absent.csv']),
    runVeil(['demo', 'absent.png', '--data-dir', newFolder()]),
  ])
  const refused = { status: 2, stderr: expect.stringMatching(/^veil: .*absent.*no such file.*\n$/) }
  expect(refusals).toMatchObject(Array(4).fill(refused))
})

// These rows have a cell too many, so they are reported without a call.
const MALFORMED = HEADER + `${'a'.repeat(50_000)},1,1,1,1,1\n`.repeat(40)

test('a run goes no faster than its standard output is read', async () => {
  const child = start([earlier('malformed.csv', MALFORMED), '--model', 'scores', '--json', '--keep', 'id'])
  const summary = once(child.stderr, 'data').then(String)
  await once(child.stdout, 'readable')
  expect(await Promise.race([summary, setTimeout(1500, 'waiting')])).toBe('waiting')
  child.stdout.resume()
  expect(await summary).toBe('0 answered, 40 failed.\n')
})

test('a failed write to the output is named, and no row is blamed', async () => {
  setInput(ROWS.slice(0, 1))
  expect(await predict('/dev/full')).toMatchObject({
    status: 1,
    stderr: 'veil: Cannot write to /dev/full: no space left on device.\n',
  })
})

test('a failed write to standard output is named', async () => {
  const args = [earlier('malformed.csv', MALFORMED), '--model', 'scores', '--json']
  const child = start(args, ['ignore', openSync('/dev/full', 'w'), 'pipe'])
  const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, 'exit')])
  expect({ status, stderr }).toEqual({
    status: 1,
    stderr: expect.stringMatching(/Cannot write to standard output.*no space left/),
  })
})
