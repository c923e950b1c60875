// Two replicas that share S3, behind nginx or Envoy, are killed and restarted while callers predict and upload keys.
// The clients have the SDK's default settings, and nothing here retries for them.

import { randomBytes, randomUUID } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test, vi } from 'vitest'
import { KEY_SET_HEADER, KeyExchange, Models } from '../../common/grpc/contract.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { sha256 } from '../../common/key-sets.js'
import { saveModel } from '../../compiler/store/save.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { scoresModel, withThreeParts } from '../support/models.js'
import { startRelay } from '../support/relay.js'
import { lacksS3, startS3 } from '../support/s3.js'
import { newClient, newFolder, startServer, webFor } from '../support/server.js'
import { freePorts, lacksTool } from '../support/tools.js'
import { openSocket } from '../support/web.js'
import { keysFor, wireClient } from '../support/wire.js'
import { predictRightly } from './support/callers.js'
import { certifyRightly, DIGIT_MODEL, digitModels } from './support/digits.js'
import { startEnvoy } from './support/envoy.js'
import { startNginx } from './support/nginx.js'
import { isShort, report, seeded, timed } from './support/trial.js'

const KILLS = isShort ? 1 : 6
const ROLLING_RESTARTS = isShort ? 1 : 3
/** Without a pause, the clients would take the cores that the replicas need. */
const PAUSE_MS = 100
const CALLERS = ['phoenix-1', 'phoenix-2', 'uploader', 'csps-1', 'csps-2']

/** Five callers, two replicas, S3 and a proxy may share two busy cores. */
const eventually = (check) => vi.waitUntil(check, { timeout: 300_000, interval: 50 })

const random = seeded()
const frames = doublingModel('frames')
const tokenOf = (caller) => `${caller}-token-for-the-proxy-trial`

async function startCluster(startProxy) {
  const large = withThreeParts(await scoresModel(), 'large')
  const models = saveCspsModels(digitModels(), frames)
  await saveModel(large, models)
  const tokens = join(newFolder(), 'tokens')
  writeFileSync(tokens, CALLERS.map((caller) => `${caller} ${tokenOf(caller)}\n`).join(''))
  const s3 = await startS3()
  const free = (await freePorts(4)).map((port) => `127.0.0.1:${port}`)
  const [addresses, webAddresses] = [free.slice(0, 2), free.slice(2)]
  const linksToS3 = await Promise.all(addresses.map(() => startRelay(new URL(s3.endpoint).host)))
  // Each start has an empty data folder, as a new pod does.
  const start = (index) =>
    startServer(models, {
      flags: [
        ...['--key-store', s3.url(), '--s3-endpoint', `http://${linksToS3[index].address}`],
        ...['--tokens-file', tokens, '--threads', '1', '--listen', addresses[index]],
        ...['--web-listen', webAddresses[index]],
        // On a busy machine a worker of low priority starves, and its calls outlast the drain.
        ...['--worker-nice', '0'],
      ],
      env: s3.env,
    })
  const replicas = await Promise.all([start(0), start(1)])
  const logs = replicas.map(({ log }) => log)
  return {
    logged: (pattern) => logs.flat().filter(({ msg }) => pattern.test(msg)),
    proxy: await startProxy(replicas),
    addresses,
    linksToS3,
    large,
    stop: (index, signal) => replicas[index].stop(signal),
    async start(index) {
      replicas[index] = await start(index)
      logs.push(replicas[index].log)
    },
  }
}

/** Each kind of load yields its answers, and throws at one that failed or is wrong. */
const LOADS = {
  async *phoenix(client) {
    const model = await client.phoenix(DIGIT_MODEL)
    while (true) yield sleep(PAUSE_MS, await certifyRightly((input) => model.certify(input), random))
  },
  async *uploader(client) {
    while (true) {
      const answer = await predictRightly(await client.phoenix('large'), random)
      for (const { id } of await client.listKeys()) await client.deleteKeys(id)
      yield answer
    }
  },
  async *csps(client) {
    async function* inputs() {
      for (let n = 0; ; n++) yield n % 4 ? frames.input(n) : sleep(PAUSE_MS, frames.input(n))
    }
    const model = await client.csps('frames', { head: frames.head })
    let n = 0
    for await (const result of model.predictStream(inputs())) {
      expect(result.class, result.message).toBe(n++ % 4)
      yield result
    }
  },
}

function startLoad(address) {
  let isOver = false
  const callers = CALLERS.map((name) => ({ name, answers: 0, longestSeconds: 0 }))
  const failures = []
  const running = callers.map(async (caller) => {
    const client = await newClient(address, { token: tokenOf(caller.name) })
    try {
      for await (const { seconds } of LOADS[caller.name.split('-')[0]](client)) {
        caller.answers++
        caller.longestSeconds = Math.max(caller.longestSeconds, seconds)
        if (isOver) break
      }
    } catch (error) {
      failures.push(`${caller.name}: ${error.message}`)
    }
  })
  return {
    callers,
    failures,
    /** Until each of these callers has had another answer. */
    async progress(among = callers) {
      const before = among.map(({ answers }) => answers)
      await eventually(() => failures.length > 0 || among.every(({ answers }, at) => answers > before[at]))
      expect(failures).toEqual([])
    },
    async stop() {
      isOver = true
      await Promise.all(running)
    },
  }
}

const PROXIES = [
  { name: 'nginx', start: startNginx, ejects: false },
  { name: 'envoy', start: startEnvoy, ejects: true },
].filter(({ name }) => !lacksTool(name))

const predictionsThrough = (proxy) => proxy.calls().filter(({ method }) => method.endsWith('/Predict'))

/** Cuts a replica that has a caller off from S3. It stays ready, and fails every prediction. */
async function breakReplica({ proxy, addresses, linksToS3 }, load, predictors) {
  const before = predictionsThrough(proxy)
  const isSteady = ({ keySet }) => before.filter((call) => call.keySet === keySet).length > 3
  const { replica, keySet } = before.findLast((call) => call.status === '0' && isSteady(call))
  linksToS3[addresses.indexOf(replica)].close()
  const since = () => predictionsThrough(proxy).slice(before.length)
  const hasMoved = (call) => call.keySet === keySet && call.replica !== replica && call.status === '0'
  const { ms } = await timed(() => eventually(() => load.failures.length > 0 || since().some(hasMoved)))
  await load.progress(predictors)
  expect(since().some(hasMoved), 'the failing replica was ejected').toBe(true)
  return {
    'seconds until a failing replica was passed over': ms / 1000,
    'predictions that it refused': since().filter((call) => call.replica === replica && call.status === '14')
      .length,
  }
}

test.skipIf(lacksS3()).each(PROXIES)(
  'no call fails behind $name when replicas die or roll',
  async ({ start, ejects }) => {
    const cluster = await startCluster(start)
    const { proxy } = cluster
    const load = startLoad(proxy.address)
    onTestFinished(() => void load.stop())
    const predictors = load.callers.filter(({ name }) => name !== 'uploader')
    await load.progress(predictors)
    await load.progress(predictors)

    await eventually(() => predictionsThrough(proxy).length >= 2 * predictors.length)
    const routes = predictionsThrough(proxy)
    const distinct = (values) => new Set(values).size
    expect(routes.length).toBeGreaterThan(distinct(routes.map(({ keySet }) => keySet)))
    expect(
      distinct(routes.map(({ keySet, replica }) => keySet + replica)),
      'a key set stays on one replica',
    ).toBe(distinct(routes.map(({ keySet }) => keySet)))

    const stopsMs = []
    async function replace(index, signal) {
      await sleep(random.below(1000))
      stopsMs.push((await timed(() => cluster.stop(index, signal))).ms)
      await load.progress(predictors)
      await cluster.start(index)
      const since = proxy.calls().length
      await eventually(() =>
        proxy
          .calls()
          .slice(since)
          .some(({ replica, status }) => replica === cluster.addresses[index] && status === '0'),
      )
    }
    for (let kill = 0; kill < KILLS; kill++) await replace(kill % 2, 'SIGKILL')
    for (let roll = 0; roll < 2 * ROLLING_RESTARTS; roll++) await replace(roll % 2, 'SIGTERM')
    const interrupted = proxy.calls().filter(({ status }) => status === '' || status === '14')
    const ejection = ejects ? await breakReplica(cluster, load, predictors) : {}
    await load.stop()

    const total = (kind, field) =>
      load.callers.filter(({ name }) => name.startsWith(kind)).reduce((sum, caller) => sum + caller[field], 0)
    report({
      'replicas killed': KILLS,
      'rolling restarts': ROLLING_RESTARTS,
      'Phoenix predictions': total('phoenix', 'answers'),
      'key sets made, uploaded and used': total('uploader', 'answers'),
      'CSPS predictions': total('csps', 'answers'),
      'calls interrupted at the proxy': interrupted.length,
      'failed or wrong for the user': load.failures.length,
      'longest stop, seconds': Math.max(...stopsMs) / 1000,
      'longest prediction, seconds': Math.max(...load.callers.map((caller) => caller.longestSeconds)),
      ...ejection,
    })
    expect(load.failures).toEqual([])
    const slowCalls = JSON.stringify(cluster.logged(/^call /).filter(({ ms }) => ms > 20_000))
    expect(cluster.logged(/cut off/), `every drain finished its calls: ${slowCalls}`).toEqual([])
    expect(interrupted.length, 'the faults met calls in progress').toBeGreaterThan(0)
  },
)

test.skipIf(lacksS3() || lacksTool('envoy'))(
  "envoy passes over a replica that fails one upload, for all the SDK's link checks",
  async () => {
    const { proxy, addresses, linksToS3, large } = await startCluster(startEnvoy)
    const { connection } = wireClient(proxy.address, { token: tokenOf('uploader'), retrySeconds: 30 })
    const { parts, ...ids } = keysFor(large)
    const routedBy = (keySet) => ({ headers: { [KEY_SET_HEADER]: keySet } })
    const homes = await eventually(async () => {
      await connection.ask(Models.DescribeModel, () => [{ name: 'large' }], routedBy(randomUUID()))
      const served = proxy.calls().filter(({ status }) => status === '0')
      const found = addresses.map((address) => served.find(({ replica }) => replica === address))
      return found.every(Boolean) && found
    })

    linksToS3[0].close()
    const requests = [{ header: { ...ids, index: 0, digest: sha256(parts[0]) } }, ...chunksOf(parts[0])]
    await connection.ask(KeyExchange.UploadKeyPart, () => requests, routedBy(homes[0].keySet))
    const uploads = () => proxy.calls().filter(({ method }) => method.endsWith('/UploadKeyPart'))
    await eventually(() => uploads().at(-1)?.status === '0')
    expect([uploads()[0].replica, uploads().at(-1).replica]).toEqual(addresses)
  },
)

test.skipIf(lacksTool('envoy'))("envoy ejects no replica for a caller's mistakes", async () => {
  const models = saveCspsModels(newFolder(), frames)
  const replicas = await Promise.all([0, 1].map(() => startServer(models, { flags: webFor() })))
  const proxy = await startEnvoy(replicas)
  const { connection } = wireClient(proxy.address, { retrySeconds: 30 })
  const call = (method, keySet) =>
    connection.ask(method, () => [{}], { headers: { [KEY_SET_HEADER]: keySet } })
  const replicasOf = (calls) => new Set(calls.flatMap(({ replica }) => replica ?? []))
  // Until the proxy has found both replicas healthy.
  await eventually(() =>
    call(Models.ListModels, randomUUID()).then(() => replicasOf(proxy.calls()).size === 2),
  )

  const unknown = { ...Models.ListModels, path: '/veil.v1.Models/Absent' }
  for (let n = 0; n < 6; n++)
    await expect(call(unknown, 'one')).rejects.toMatchObject({ code: 'UNIMPLEMENTED' })
  const calls = () => proxy.calls().filter(({ keySet }) => keySet === 'one')
  await eventually(() => calls().length === 6)
  expect(replicasOf(calls()).size).toBe(1)
})

test.each(PROXIES)(
  '$name keeps a key set on one replica over WebSocket, and lets in no forged caller',
  async ({ start }) => {
    const PAGE = 'https://app.example'
    const models = saveCspsModels(newFolder(), frames)
    const replicas = await Promise.all(
      [0, 1].map(() => startServer(models, { flags: [...webFor(PAGE), '--trust-mesh-identity'] })),
    )
    const proxy = await start(replicas)
    async function call(keySet, origin = PAGE) {
      const headers = { 'x-forwarded-client-cert': 'URI=spiffe://mesh/forged' }
      const { ask, socket } = await openSocket(`ws://${proxy.webAddress}/?keyset=${keySet}`, {
        origin,
        headers,
      })
      const { code } = await ask(Models.ListModels, [{}], { metadata: { 'x-request-id': keySet } })
      socket.close()
      expect(code).toBe('UNAUTHENTICATED')
    }
    const homesOf = (keySet) =>
      replicas.map(({ log }) => log.filter(({ requestId }) => requestId === keySet).length)
    const newKeySet = () => randomBytes(32).toString('hex')
    // Until the proxy has found both replicas healthy.
    await vi.waitFor(
      async () => {
        await call(newKeySet())
        for (const { log } of replicas) expect(log.some(({ transport }) => transport)).toBe(true)
      },
      { timeout: 60_000 },
    )

    const keySets = Array.from({ length: 24 }, newKeySet)
    for (let round = 0; round < 3; round++) for (const keySet of keySets) await call(keySet)
    await eventually(() => keySets.map(homesOf).every(([first, second]) => first + second === 3))
    expect(new Set(keySets.map((keySet) => homesOf(keySet).join()))).toEqual(new Set(['3,0', '0,3']))
    await expect(call(newKeySet(), 'https://other.example')).rejects.toThrow(/403/)
  },
)
