// Ten times the calls that a server can answer. Spells of its best load and of overload alternate, so that whatever
// else the machine does falls on both.

import { setTimeout as sleep } from 'node:timers/promises'
import { service as Health } from 'grpc-health-check'
import { expect, test } from 'vitest'
import { startServer } from '../support/server.js'
import { bareCaller } from './support/callers.js'
import { digitModel, digitModels } from './support/digits.js'
import { isShort, quantile, report, timed, usageOf } from './support/trial.js'

const SPELLS = isShort ? 1 : 4
const SPELL_MS = isShort ? 4000 : 20_000
/** A spell on a slow machine goes on until it has this many. */
const MIN_ANSWERS = isShort ? 3 : 12
const FACTOR = 10
/** Enough that the worker never waits for a caller. */
const STEADY_CALLERS = 3
/** For the server and its worker together. */
const MEMORY_CAP_MB = 1000
const MIN_THROUGHPUT_SHARE = 0.8

/** Answers a second: those that end in the spell, after the first, which starts the clock. */
function throughput(spells) {
  const spans = spells.map((ends) => ends.at(-1) - ends[0])
  return (1000 * (spells.flat().length - spells.length)) / spans.reduce((sum, span) => sum + span)
}

test('ten times the load is refused quickly, and the rest is served', async () => {
  const server = await startServer(digitModels(), { flags: ['--threads', '1'] })
  const [caller, prober] = [0, 1].map(() => bareCaller(server.address, digitModel))
  await caller.upload()
  await caller.predict()

  const refusals = []
  const checks = []
  const offered = { calls: 0, ms: 0 }

  async function spell(load) {
    const until = performance.now() + SPELL_MS
    const ends = []
    const isOn = () => performance.now() < until || ends.length < MIN_ANSWERS
    await load(isOn, () => caller.predict().then(() => void (isOn() && ends.push(performance.now()))))
    return ends
  }

  function steady(isOn, predict) {
    const loop = async () => {
      while (isOn()) await predict()
    }
    return Promise.all(Array.from({ length: STEADY_CALLERS }, loop))
  }

  /** Calls come by the clock, whatever became of the earlier ones. */
  async function flood(perSecond, isOn, predict) {
    const started = performance.now()
    const calls = []
    const probe = async () => {
      for (; isOn(); await sleep(100)) {
        checks.push(await timed(() => prober.connection.ask(Health.Check, () => [{ service: 'readiness' }])))
      }
    }
    const probing = probe()
    for (; isOn(); await sleep(2)) {
      while (calls.length < ((performance.now() - started) * perSecond) / 1000) calls.push(timed(predict))
    }
    offered.calls += calls.length
    offered.ms += performance.now() - started
    refusals.push(...(await Promise.all(calls)).filter(({ outcome }) => outcome))
    await probing
  }

  const [best, flooded] = [[], []]
  for (let count = 0; count < SPELLS; count++) {
    best.push(await spell(steady))
    flooded.push(await spell((...load) => flood(FACTOR * throughput(best), ...load)))
  }

  const waits = (outcomes) => outcomes.map(({ ms }) => ms)
  const spread = (outcomes) => [0.5, 0.99].map((at) => Math.round(quantile(waits(outcomes), at))).join(', ')
  const peakMb = usageOf(server.pid).peakMb + usageOf(server.workerPid()).peakMb
  const share = throughput(flooded) / throughput(best)
  report({
    'answers a second at best': throughput(best),
    'calls a second in overload': (1000 * offered.calls) / offered.ms,
    'answers a second in overload': throughput(flooded),
    'share of the best': share,
    refusals: refusals.length,
    'ms to a refusal, median and 99th percentile': spread(refusals),
    'health checks': checks.length,
    'ms to a health answer, median and 99th percentile': spread(checks),
    'peak memory of the server and its worker, MB': peakMb,
  })
  const kinds = refusals.map(({ outcome }) => (outcome.retryAfterMs >= 0 ? outcome.code : outcome.message))
  expect([...new Set(kinds)]).toEqual(['RESOURCE_EXHAUSTED'])
  expect([...new Set(checks.map(({ outcome }) => outcome.status ?? outcome.message))]).toEqual(['SERVING'])
  expect(peakMb).toBeLessThan(MEMORY_CAP_MB)
  // Four seconds say too little about speed for CI to fail on them.
  if (isShort) return
  expect(quantile(waits(refusals), 0.99)).toBeLessThan(1000)
  expect(share).toBeGreaterThanOrEqual(MIN_THROUGHPUT_SHARE)
})
