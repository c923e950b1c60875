// serve, models, predict and keys, as a user runs them.

import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { scoresModel } from '../support/models.js'
import { filesIn, modelsFolder, newClient, newFolder, runVeil, startServer } from '../support/server.js'

const veilWith =
  (keyDir) =>
  (...args) =>
    runVeil(args, { VEIL_SERVER: server.address, VEIL_KEY_DIR: keyDir })
const linesOf = ({ stdout }) =>
  stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))

function csv(name, ...lines) {
  const path = join(newFolder(), name)
  writeFileSync(path, ['age,income,hours,region', ...lines].join('\n'))
  return path
}

const models = await modelsFolder(await scoresModel({ labels: ['\u001b[2Jfirst\n', 'second', 'third'] }))
const server = await startServer(models)
const rows = csv('rows.csv', '1,0,0,0', '0,7,0,0', '0,1,0,0')

test('predict prints one line for each input, in order, and goes on after a bad one', async () => {
  const outcome = await veilWith(newFolder())('predict', rows, '--model', 'scores', '--json')
  const [first, bad, last] = linesOf(outcome)
  const always = [
    'input',
    'model',
    'version',
    'requestId',
    'status',
    'class',
    'label',
    'bytesSent',
    'bytesReceived',
    'seconds',
  ]
  expect(Object.keys(first).sort()).toEqual([...always, 'keyBytesSent', 'plan', 'rounds', 'scores'].sort())
  expect(Object.keys(bad).sort()).toEqual([...always, 'code', 'message'].sort())
  expect(first.keyBytesSent).toBeGreaterThan(0)
  expect(bad).toMatchObject({ status: 'error', code: 'INVALID_ARGUMENT', class: null })
  expect(last).toMatchObject({ status: 'predicted', label: 'second', keyBytesSent: 0 })
  expect(outcome.status).toBe(2)
})

test('a network that ended in a softmax gives probabilities too', async () => {
  const { address } = await startServer(
    await modelsFolder(await scoresModel({ link: 'softmax', plans: ['one-round'] })),
  )
  const outcome = await veilWith(newFolder())(
    'predict',
    rows,
    '--model',
    'scores',
    '--json',
    '--server',
    address,
  )
  const total = Math.E + 2
  expect(linesOf(outcome)[0].probabilities).toEqual(
    [Math.E, 1, 1].map((weight) => expect.closeTo(weight / total, 3)),
  )
})

test('predict insists on a plan, and its keys are rotated on that plan', async () => {
  const veil = veilWith(newFolder())
  const outcome = await veil('predict', rows, '--model', 'scores', '--plan', 'one-round', '--json')
  expect(linesOf(outcome)[0]).toMatchObject({ plan: 'one-round', rounds: 1 })
  await veil('keys', 'rotate')
  expect(linesOf(await veil('keys', 'list', '--json'))).toMatchObject([{ plan: 'one-round' }])
})

test('a row outside the stated range travels like any other, and a file that is no table does not', async () => {
  const keyDir = newFolder()
  const predict = (path) =>
    veilWith(keyDir)('predict', path, '--model', 'scores', '--plan', 'one-round', '--json')
  expect(linesOf(await predict(csv('empty.csv')))).toMatchObject([{ status: 'error', bytesSent: 0 }])
  expect(filesIn(keyDir)).toEqual([])
  const [outside, missing, good] = linesOf(await predict(csv('bad.csv', '0,7,0,0', '0,,0,0', '0,1,0,0')))
  expect([outside, missing].map(({ message }) => message)).toEqual(
    Array(2).fill(expect.stringContaining('"income"')),
  )
  expect([outside.bytesSent, missing.bytesSent]).toEqual([good.bytesSent, good.bytesSent])
})

test('labels stay text, and keys can be listed, rotated and deleted', async () => {
  const keyDir = newFolder()
  const veil = veilWith(keyDir)
  const answer = await veil('predict', csv('one.csv', '1,0,0,0'), '--model', 'scores')
  expect(answer).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('predicted \\u001b[2Jfirst\\u000a,'),
  })

  const isOnServer = ({ id }) => filesIn(server.dataDir).some((path) => path.includes(id))
  const [before] = linesOf(await veil('keys', 'list', '--json'))
  await veil('keys', 'rotate')
  const [after] = await (await newClient(server.address, { keyDir })).listKeys()
  expect([before, after].map(isOnServer)).toEqual([false, true])
  await veil('keys', 'delete', '--model', 'scores')
  expect([isOnServer(after), filesIn(keyDir)]).toEqual([false, []])
})

test.concurrent.each([
  [['models'], 0, /scores +[0-9a-f]{16} +phoenix/],
  [['predict', 'x.png'], 2, /--model/],
  [['predict', rows, '--model', 'absent'], 1, /No model named absent/],
  [['serve', '--models', '.', '--threads', '0'], 2, /from 1 to/],
  [['serve', '--models', 'no-such-folder'], 2, /models folder/],
])('veil %j exits with %i', async (args, status, words) => {
  const outcome = await veilWith(newFolder())(...args)
  expect(outcome.status).toBe(status)
  expect(outcome.stdout + outcome.stderr).toMatch(words)
})

test('without a compiler the server says so once, and serves on reference', async () => {
  const install = newFolder()
  mkdirSync(join(install, 'engine/evaluators'), { recursive: true })
  for (const path of ['package.json', 'dist', 'proto', 'engine/evaluators/native']) {
    cpSync(packagePath(path), join(install, path), { recursive: true })
  }
  symlinkSync(packagePath('node_modules'), join(install, 'node_modules'))
  const { spawnServer } = await import(join(install, 'dist/cli/server-process.js'))
  const env = { CXX: 'no-such-compiler', XDG_CACHE_HOME: newFolder() }
  const fallback = await startServer(models, { env, spawn: spawnServer })

  const model = await (await newClient(fallback.address)).phoenix('scores')
  expect((await model.predict([0, 1, 0, 0])).label).toBe('second')
  expect(fallback.log.filter(({ level }) => level >= 40)).toMatchObject([
    { msg: expect.stringContaining('reference'), reason: expect.stringContaining('no-such-compiler') },
  ])
})
