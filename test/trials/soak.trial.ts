// A light, mixed load with key churn, on one server with a disk and one with S3. A leak shows as a rise.

import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { lacksS3, startS3 } from '../support/s3.js'
import { newClient, startServer, tokensFor } from '../support/server.js'
import { bareCaller } from './support/callers.js'
import { certifyRightly, DIGIT_MODEL, digitModel, digitModels } from './support/digits.js'
import { isShort, quantile, report, seeded, usageOf } from './support/trial.js'

const DURATION_MS = isShort ? 15_000 : 30 * 60_000
const STEP_MS = isShort ? 100 : 600
const STEPS_PER_ROTATION = isShort ? 6 : 150
/** A busy machine runs past the duration, so that each third still has samples. */
const MIN_STEPS = 9
const CALLERS = 50
/** From the middle third to the last. The first holds the warming up. */
const MAX_GROWTH = { share: 0.1, files: 3 }

const random = seeded()
const csps = doublingModel('doubling')
const tokenOf = (caller) => `caller-${caller}`

async function startSite(name, models, { flags = [], env = {} } = {}) {
  const tokens = tokensFor(...Array.from({ length: CALLERS }, (_, n) => tokenOf(n)))
  // The cache holds only a few sets, so that they are evicted all the time.
  const ownFlags = [...tokens, '--key-cache-mb', '200', '--metrics-listen', '127.0.0.1:0']
  const server = await startServer(models, { flags: [...flags, ...ownFlags], env })
  const client = await newClient(server.address, { token: tokenOf(0) })
  return {
    name,
    server,
    client,
    pids: { server: server.pid, worker: server.workerPid() },
    model: await client.phoenix(DIGIT_MODEL),
    fast: await client.csps('doubling', { head: csps.head }),
    samples: { server: [], worker: [] },
  }
}

/** A caller that connects, uploads new keys, does something with them, and deletes them. */
async function visit({ server }, use) {
  const caller = bareCaller(server.address, digitModel, { token: tokenOf(random.below(CALLERS)) })
  await caller.upload()
  await use(caller)
  await caller.deleteKeys()
  caller.connection.close()
}

const STEPS = {
  'SDK predictions': ({ model }) => certifyRightly((input) => model.certify(input), random),
  async 'CSPS bursts of 16'({ fast }) {
    const classes = Array.from({ length: 16 }, () => random.below(4))
    const answers = await Promise.all(classes.map((n) => fast.predict(csps.input(n))))
    expect(answers.map((answer) => answer.class)).toEqual(classes)
  },
  'new key sets, used and deleted': (site) => visit(site, (caller) => caller.predict()),
  'new key sets, with calls that are late, malformed and left in mid-round': (site) =>
    visit(site, async (caller) => {
      const late = await caller.predict({ signal: AbortSignal.timeout(random.below(20)) }).catch((e) => e)
      expect([undefined, 'DEADLINE_EXCEEDED']).toContain(late.code)
      await expect(caller.predict({ input: new Uint8Array(2 ** 21) })).rejects.toThrow(/runs past/)
      const leaving = new AbortController()
      const { ended } = await caller.pause({ signal: leaving.signal })
      leaving.abort()
      expect((await ended).code).toBe('CANCELLED')
    }),
  async 'scrapes and refused tokens'({ server }) {
    expect(await server.metric('veil_worker_deaths_total')).toBe(0)
    const stranger = bareCaller(server.address, digitModel, { token: 'unknown' })
    await expect(stranger.predict()).rejects.toMatchObject({ code: 'UNAUTHENTICATED' })
    stranger.connection.close()
  },
}

async function rotateKeys(site) {
  for (const { id } of await site.client.listKeys()) await site.client.deleteKeys(id)
  site.model = await site.client.phoenix(DIGIT_MODEL)
}

/** The median of each third of the run. */
function thirds(samples, field) {
  return [0, 1, 2].map((third) => {
    const part = samples.filter((_, step) => Math.floor((3 * step) / samples.length) === third)
    const values = part.map((sample) => sample[field])
    return Math.round(quantile(values, 0.5))
  })
}

test('memory and open files stay flat under mixed load with key churn', async () => {
  const models = saveCspsModels(digitModels(), csps)
  const sites = [await startSite('disk', models)]
  if (!isShort && !lacksS3()) {
    const s3 = await startS3()
    sites.push(await startSite('S3', models, { flags: s3.flags(), env: s3.env }))
  }
  // Threads and their files come at first use.
  for (const site of sites) for (const work of Object.values(STEPS)) await work(site)
  const ownSamples = []
  const counts = { 'SDK key rotations': 0 }
  const started = performance.now()
  for (let step = 1; step <= MIN_STEPS || performance.now() - started < DURATION_MS; step++) {
    const [name, work] = random.pick(Object.entries(STEPS))
    await Promise.all([work(random.pick(sites)), sleep(STEP_MS)])
    counts[name] = (counts[name] ?? 0) + 1
    if (step % STEPS_PER_ROTATION === 0) await rotateKeys(sites[counts['SDK key rotations']++ % sites.length])
    for (const { pids, samples } of sites) {
      for (const role of ['server', 'worker']) samples[role].push(usageOf(pids[role]))
    }
    ownSamples.push(usageOf(process.pid))
  }

  const processes = sites
    .flatMap(({ name, samples }) => Object.entries(samples).map(([role, of]) => [`${name} ${role}`, of]))
    .concat([['callers', ownSamples]])
    .map(([name, samples]) => ({ name, mb: thirds(samples, 'mb'), files: thirds(samples, 'files') }))
  const lines = processes.map(({ name, mb, files }) => [
    name,
    `${mb.join(', ')} MB; ${files.join(', ')} files`,
  ])
  report({ minutes: (performance.now() - started) / 60_000, ...counts, ...Object.fromEntries(lines) })

  for (const { server } of sites) expect(server.log.filter(({ level }) => level >= 50)).toEqual([])
  // The callers' process also keeps the servers' logs, so only its files are judged.
  for (const { name, mb, files } of processes) {
    expect(files[2] - files[1], `${name}'s files`).toBeLessThanOrEqual(MAX_GROWTH.files)
    // The short form is all warming up.
    if (!isShort && name !== 'callers') expect(mb[2] / mb[1], name).toBeLessThan(1 + MAX_GROWTH.share)
  }
})
