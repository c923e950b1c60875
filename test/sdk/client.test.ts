// The SDK against a real server, on a model that takes milliseconds.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { sha256 } from '../../common/key-sets.js'
import { planCost } from '../../common/models/traffic.js'
import { packagePath } from '../../common/paths.js'
import { saveModel } from '../../compiler/store/save.js'
import { INCREMENT_BYTES } from '../../sdk/phoenix/key-maker.js'
import { MemoryVault } from '../../sdk/vault.js'
import { collect } from '../support/files.js'
import { FEATURES, scoresModel, withThreeParts } from '../support/models.js'
import { startRelay } from '../support/relay.js'
import {
  eventually,
  filesIn,
  modelsFolder,
  newClient,
  newFolder,
  runNode,
  startServer,
} from '../support/server.js'

// Its keys are the quickest to make.
const ONE_ROUND = { plans: ['one-round'] }
const INPUT = Float32Array.of(0.2, 0.8, 0.2, 0.4)
const scoresNear = (...scores) => scores.map((score) => expect.closeTo(score, 2))
const SCORES = scoresNear(0.04, 0.64, 0.36)

const program = (address, keyDir, body) => [
  '--input-type=module',
  '--eval',
  `import { connect, FolderVault } from 'veil-inference/sdk'
   const client = await connect('${address}', { keyDir: ${JSON.stringify(keyDir)} })
   ${body}`,
]

function flipLastByte(path) {
  const bytes = readFileSync(path)
  bytes[bytes.length - 1] ^= 1
  writeFileSync(path, bytes)
}

const SETS = join('key-sets', sha256('anonymous'), 'sets')
const storedFiles = ({ dataDir }, { id }) => filesIn(dataDir).filter((path) => path.includes(id))

const small = await scoresModel(ONE_ROUND)
const large = withThreeParts(small, 'large')
const largeKeyBytes = keySetBytes(large.description.encryption, large.description.encryption.keys)
const server = await startServer(
  await modelsFolder(
    small,
    large,
    await scoresModel({ ...ONE_ROUND, name: 'image', inputShape: [2, 1, 2], features: undefined }),
  ),
)

describe('a model', async () => {
  const keyDir = newFolder()
  const client = await newClient(server.address, { keyDir })
  const model = await client.phoenix('scores')

  test('gives its scores, progress and costs, and logs its request id', async () => {
    const stages = new Set()
    const answer = await model.predict(INPUT, { onProgress: ({ stage }) => stages.add(stage) })
    const { encryption, version } = small.description
    expect(answer).toMatchObject({
      model: 'scores',
      version,
      status: 'predicted',
      class: 1,
      label: 'second',
      scores: SCORES,
    })
    expect([...stages]).toEqual(['encrypting', 'sending', 'computing', 'decrypting'])
    expect(answer.bytesSent / planCost(small.description).bytesSent).toBeCloseTo(1, 2)
    expect(answer.keyBytesSent / keySetBytes(encryption, encryption.keys)).toBeCloseTo(1, 2)
    expect((await model.predict(INPUT)).keyBytesSent).toBe(0)
    expect(server.log.filter(({ requestId }) => requestId === answer.requestId)).toHaveLength(1)
  })

  test('takes a record and interleaved bytes, at once, and each gets its own answer', async () => {
    const image = await client.phoenix('image')
    const answers = await Promise.all([
      model.predict({ region: 0.4, hours: 0.2, income: 0.8, age: 0.2 }),
      model.predict([1, 0, 0, 0]),
      image.predict({ data: Uint8Array.of(51, 51, 204, 102), width: 2, height: 1, channels: 2 }),
    ])
    expect(answers.map(({ scores }) => scores)).toEqual([SCORES, scoresNear(1, 0, 0), SCORES])
  })

  test.each([
    [new Float32Array(5), /5 values.*takes 4/],
    [Float32Array.of(0, Number.NaN, 0, 0), /"income" is NaN/],
    [Float32Array.of(0, 0, 1.0001, 0), /"hours" is outside.*0 to 1/],
    [{ age: 0, income: 0, hours: 0 }, /"region" is missing/],
    [{ age: '0', income: 0, hours: 0, region: 0 }, /"age" is not a number/],
    [{ data: new Uint8Array(3), width: 2, height: 2, channels: 1 }, /3 bytes/],
    [new Uint8Array(4), /Float32Array/],
    [null, /Float32Array/],
  ])('refuses %o by name', async (input, message) => {
    await expect(model.predict(input)).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringMatching(message),
    })
  })

  test('that reveals scores cannot certify', async () => {
    await expect(model.certify(INPUT)).rejects.toThrow(/call predict/)
  })

  test('keeps its keys private, and shares them with a later client', async () => {
    const files = filesIn(keyDir)
    expect(new Set(files.map((path) => statSync(path).mode & 0o777))).toEqual(new Set([0o600]))
    expect(statSync(dirname(files[0])).mode & 0o777).toBe(0o700)
    const later = await (await newClient(server.address, { keyDir })).phoenix('scores')
    expect(await later.predict(INPUT)).toMatchObject({ scores: SCORES, keyBytesSent: 0 })
  })

  test('uploads again by itself when the server loses the keys', async () => {
    const [keys] = await client.listKeys()
    rmSync(join(server.dataDir, SETS), { recursive: true })
    const answer = await model.predict(INPUT)
    expect(answer.scores).toEqual(SCORES)
    expect(answer.keyBytesSent).toBeGreaterThan(keys.bytes)
  })
})

describe('keys', () => {
  const records = (keyDir) => filesIn(keyDir).filter((path) => path.endsWith('.keys'))
  const secrets = (keyDir) =>
    filesIn(keyDir).flatMap((path) => (path.endsWith('.secret') ? readFileSync(path, 'hex') : []))
  const preloads = () => server.log.filter(({ msg, keys }) => msg === 'preloaded' && keys > 0).length

  test('go up, and are loaded by the worker, before the last ones are made', async () => {
    const vault = new MemoryVault()
    const add = vault.add.bind(vault)
    const before = preloads()
    vault.add = async (name, bytes) => {
      if (name.includes('instalment')) await eventually(() => preloads() > before)
      return add(name, bytes)
    }
    const fractions = []
    const onProgress = ({ stage, fraction }) => stage === 'uploading keys' && fractions.push(fraction)
    const model = await (await newClient(server.address, { vault })).phoenix('large', { onProgress })
    expect([fractions, fractions.at(-1)]).toEqual([fractions.toSorted((a, b) => a - b), 1])
    const { scores, requestId } = await model.predict(INPUT)
    expect(scores).toEqual(SCORES)
    const line = await eventually(() => server.log.find((line) => line.requestId === requestId))
    expect(line).not.toHaveProperty('loadedKeys')
  })

  test('resume after a broken connection, resending at most one part', async () => {
    const relay = await startRelay(server.address, { cutAt: 0.8 * largeKeyBytes })
    const model = await (await newClient(relay.address)).phoenix('large')
    expect(relay.cuts).toBe(1)
    expect(relay.bytesUp).toBeLessThan(largeKeyBytes + INCREMENT_BYTES)
    expect((await model.predict(INPUT)).scores).toEqual(SCORES)
  })

  test('that were damaged on the server are dropped and uploaded again', async () => {
    const own = await startServer(await modelsFolder(large))
    const keyDir = newFolder()
    const model = await (await newClient(own.address, { keyDir })).phoenix('large')
    const { id, bytes } = JSON.parse(readFileSync(records(keyDir).toSorted().at(-1), 'utf8'))
    flipLastByte(storedFiles(own, { id }).find((path) => path.endsWith('/0')))
    // Its worker has loaded the keys as they came.
    await own.restart()
    const answer = await model.predict(INPUT)
    expect(answer.scores).toEqual(SCORES)
    expect(answer.keyBytesSent / (largeKeyBytes + bytes)).toBeCloseTo(1, 2)
  })

  test('are made again when the secret is damaged, and refused when their format is newer', async () => {
    const vault = new MemoryVault()
    const { entries } = vault
    const open = async () => (await newClient(server.address, { vault })).phoenix('scores')
    const named = (suffix) => [...entries.keys()].filter((name) => name.endsWith(suffix))
    await open()
    const [secret] = named('.secret')
    entries.get(secret)[100] ^= 1
    expect((await (await open()).predict(INPUT)).scores).toEqual(SCORES)
    expect(named('.secret')).toEqual([expect.not.stringMatching(secret)])

    const kept = named('.keys')
    entries.set(kept[0], new TextEncoder().encode('{"formatVersion":3}'))
    await expect(open()).rejects.toThrow(/needs a newer Veil/)
    expect(named('.keys')).toEqual(kept)
  })

  test('leave nothing behind when they are cancelled before any is saved', async () => {
    const keyDir = newFolder()
    const client = await newClient(server.address, { keyDir })
    const stop = new AbortController()
    const onProgress = ({ fraction }) => fraction > 0 && stop.abort()
    await expect(client.phoenix('large', { signal: stop.signal, onProgress })).rejects.toMatchObject({
      code: 'CANCELLED',
    })
    await client.close()
    expect(filesIn(keyDir)).toEqual([])
  })

  /** Kills a process when the vault has so many increments, each on the server, and a part of the next. */
  async function killAfter(increments, keyDir) {
    const dying = `const vault = new FolderVault(${JSON.stringify(keyDir)})
      const add = vault.add.bind(vault)
      let records = 0
      vault.add = async (name, bytes) => {
        if (name.endsWith('.keys') && records++ === ${increments}) await new Promise(() => console.log('Held'))
        return add(name, bytes)
      }
      setInterval(() => {}, 1000)
      await (await connect('${server.address}', { vault })).phoenix('large')`
    const child = spawn(process.execPath, program(server.address, keyDir, dying), { cwd: packagePath() })
    await once(child.stdout, 'data')
    const kept = records(keyDir).map((path) => JSON.parse(readFileSync(path, 'utf8')))
    const isCommitted = ({ id }) => existsSync(join(server.dataDir, SETS, id))
    await eventually(() => kept.every(isCommitted))
    child.kill('SIGKILL')
    await once(child, 'exit')
    expect(kept).toHaveLength(increments)
    return kept
  }

  test('go on from where a killed process was, under its secret', async () => {
    const keyDir = newFolder()
    const kept = await killAfter(4, keyDir)
    const [before, paths] = [secrets(keyDir), records(keyDir)]
    const answer = await (await (await newClient(server.address, { keyDir })).phoenix('large')).predict(INPUT)
    expect(answer.scores).toEqual(SCORES)
    const unsent = kept.reduce((left, { bytes }) => left - bytes, largeKeyBytes)
    expect(answer.keyBytesSent / unsent).toBeCloseTo(1, 2)
    expect(secrets(keyDir)).toEqual(before)
    expect(paths.map((path) => JSON.parse(readFileSync(path, 'utf8')))).toEqual(kept)
  })

  test.each([0, 2])(
    'end as one set when a process is killed after %d increments and two more share its folder',
    async (increments) => {
      const keyDir = newFolder()
      await killAfter(increments, keyDir)
      // Neither closes its client, and both must exit.
      const asking = `console.log((await (await client.phoenix('large')).predict([0, 1, 0, 0])).label)`
      const outcomes = await Promise.all([1, 2].map(() => runNode(program(server.address, keyDir, asking))))
      expect(outcomes).toEqual(Array(2).fill({ status: 0, stdout: 'second\n', stderr: '' }))
      const client = await newClient(server.address, { keyDir })
      expect(await client.listKeys()).toEqual([expect.objectContaining({ bytes: largeKeyBytes })])
      // Each record has one part, and the first the secret and its owner.
      expect(filesIn(keyDir)).toHaveLength(2 * records(keyDir).length + 2)
    },
  )

  test('that pass the quota midway go on once there is room', async () => {
    const own = await startServer(await modelsFolder(large), {
      flags: ['--key-quota-mb', String(Math.ceil((1.5 * largeKeyBytes) / 1e6))],
    })
    const [earlier, client] = [await newClient(own.address), await newClient(own.address)]
    await earlier.phoenix('large')
    await expect(client.phoenix('large')).rejects.toMatchObject({ code: 'RESOURCE_EXHAUSTED' })
    await earlier.deleteKeys((await earlier.listKeys())[0].id)
    const answer = await (await client.phoenix('large')).predict(INPUT)
    expect(answer.scores).toEqual(SCORES)
    expect(answer.keyBytesSent).toBeLessThan(0.7 * largeKeyBytes)
  })
})

test('node-seal never loads on the thread of the caller', async () => {
  const body = `let loads = 0
    WebAssembly.Module = new Proxy(WebAssembly.Module, { construct: (Module, [binary]) => (loads++, new Module(binary)) })
    await (await client.phoenix('scores')).predict([0, 1, 0, 0])
    console.log(loads)
    await (await import('./dist/common/seal/instance.js')).SealInstance.load()
    console.log(loads)`
  expect(await runNode(program(server.address, newFolder(), body))).toMatchObject({ stdout: '0\n1\n' })
})

test('a client rides out a restart, and follows the newest version unless it is pinned', async () => {
  const own = await startServer(await modelsFolder(small))
  const client = await newClient(own.address)
  const following = await client.phoenix('scores')
  const pinned = await client.phoenix('scores', { version: small.description.version })

  const newer = await scoresModel({ ...ONE_ROUND, gain: 1.25 })
  const both = await modelsFolder(newer)
  renameSync(await saveModel(small, newFolder()), join(both, 'a-previous-one'))
  const restarting = own.restart(both)
  const [followed, kept] = await Promise.all([following.predict(INPUT), pinned.predict(INPUT)])
  expect(followed).toMatchObject({ version: newer.description.version, scores: scoresNear(0.05, 0.8, 0.45) })
  expect(kept).toMatchObject({ version: small.description.version, scores: SCORES })
  expect(await client.models()).toEqual([newer.description, small.description])

  await (await restarting).restart(await modelsFolder(newer))
  await expect(pinned.predict(INPUT)).rejects.toMatchObject({ code: 'NOT_FOUND' })
})

test('across a rollout, an input is read as it was given, and by position only against the same features', async () => {
  const own = await startServer(await modelsFolder(small))
  const model = await (await newClient(own.address)).phoenix('scores')
  const ages = [0.2, 0.4, 0.6, 0.8]
  function* reusing(buffer, key) {
    for (const age of ages) yield Object.assign(buffer, { [key]: age })
  }
  const firstScores = async (source) =>
    (await collect(model.predictStream(source))).map(({ scores }) => scores?.[0])

  const wider = await own.restart(
    await modelsFolder(await scoresModel({ ...ONE_ROUND, inputRange: [-0.5, 1] })),
  )
  expect(await firstScores(reusing(new Float32Array(4), 0))).toEqual(scoresNear(0.04, 0.16, 0.36, 0.64))

  await wider.restart(
    await modelsFolder(await scoresModel({ ...ONE_ROUND, features: FEATURES.toReversed() })),
  )
  const record = { age: 0, income: 0, hours: 0, region: 0 }
  expect(await firstScores(reusing(record, 'region'))).toEqual(scoresNear(0.04, 0.16, 0.36, 0.64))
  await expect(model.predict(INPUT)).rejects.toThrow(/other features/)
})
