// Callers of the full-size model on one server with default flags: what each costs, and what they do to each other.

import { expect, test } from 'vitest'
import { planOf } from '../../engine/model/model.js'
import { startServer, tokensFor } from '../support/server.js'
import { bareCaller } from './support/callers.js'
import { digitModel, digitModels } from './support/digits.js'
import { isShort, quantile, report, timed, usageOf } from './support/trial.js'

const CALLERS = 10
const MAX_MB_FOR_EACH_CALLER = 100
const MIN_SHARE_BESIDE_A_STALL = 0.8
/** Spells with and without a stall alternate, so that whatever else the machine does falls on both. */
const SPELLS = isShort ? 1 : 8
const PREDICTIONS_IN_A_SPELL = 3

const names = Array.from({ length: CALLERS }, (_, n) => `caller-${n}`)
const server = await startServer(digitModels(), {
  flags: [...tokensFor('heavy', ...names), '--metrics-listen', '127.0.0.1:0'],
})
const callers = names.map((token) => bareCaller(server.address, digitModel, { token }))
const msOf = async (work) => {
  const { outcome, ms } = await timed(work)
  if (outcome instanceof Error) throw outcome
  return ms
}
const median = (values) => quantile(values, 0.5)

test('ten callers take turns, and no keys are loaded twice', async () => {
  const [first, ...others] = callers
  await first.upload()
  for (let count = 0; count < 3; count++) await first.predict()
  const workerMb = () => usageOf(server.workerPid()).mb
  const withOneMb = workerMb()
  const [cold, warm] = [[], []]
  for (const caller of others) {
    await caller.upload()
    cold.push(await msOf(caller.predict))
  }
  for (const caller of callers) warm.push(await msOf(caller.predict))
  const eachMb = (workerMb() - withOneMb) / others.length
  report({
    'keys stored for each caller, MB': first.keys.parts.reduce((sum, { length }) => sum + length, 0) / 1e6,
    'keys loaded for each caller, MB': (await server.metric('veil_loaded_key_bytes')) / CALLERS / 1e6,
    "the worker's memory with one caller, MB": withOneMb,
    'its growth for each further caller, MB': eachMb,
    "the server's own peak, MB": usageOf(server.pid).peakMb,
    'ms for a prediction that follows its upload, median': median(cold),
    'ms for a later one, median': median(warm),
  })
  expect(await server.metric('veil_key_loads_total')).toBe(0)
  expect(eachMb).toBeLessThanOrEqual(MAX_MB_FOR_EACH_CALLER)
})

test('a caller that stalls in mid-round leaves the others their rate', async () => {
  const [staller, ...others] = callers.slice(0, 4)
  async function predictInARow(caller) {
    for (let count = 0; count < PREDICTIONS_IN_A_SPELL; count++) await caller.predict()
  }
  const spell = () => msOf(() => Promise.all(others.map(predictInARow)))
  let [aloneMs, besideMs] = [0, 0]
  for (let count = 0; count < SPELLS; count++) {
    aloneMs += await spell()
    const leaving = new AbortController()
    const { ended } = await staller.pause({ signal: leaving.signal })
    besideMs += await spell()
    leaving.abort()
    // On a slow machine, the server may have given up on it first.
    expect(['CANCELLED', 'RESOURCE_EXHAUSTED']).toContain((await ended).code)
  }
  const share = aloneMs / besideMs
  report({
    'answers a second': (1000 * SPELLS * others.length * PREDICTIONS_IN_A_SPELL) / aloneMs,
    'share of that beside a stalled caller': share,
  })
  // One spell says too little about speed for CI to fail on it.
  if (!isShort) expect(share).toBeGreaterThanOrEqual(MIN_SHARE_BESIDE_A_STALL)
})

test('short predictions pass a long one, both while its keys load and while it computes', async () => {
  const heavy = bareCaller(server.address, planOf(digitModel, 'one-round'), { token: 'heavy' })
  await heavy.upload()
  const [light] = callers
  const beside = { 'loading keys': [], computing: [] }
  let phase = 'loading keys'
  const onResponse = ({ progress }) => {
    if (progress && !['queued', 'loading keys'].includes(progress.stage)) phase = 'computing'
  }
  const long = msOf(() => heavy.predict({ onResponse })).finally(() => {
    phase = undefined
  })
  while (phase) {
    const ms = await msOf(light.predict)
    beside[phase]?.push(ms)
  }
  const counted = (times) => `${times.length}, the slowest in ${Math.round(Math.max(...times))} ms`
  report({
    'seconds for the one-round prediction, sharing its worker': (await long) / 1000,
    'light predictions that ended while its keys were loading': counted(beside['loading keys']),
    'and while it was computing': counted(beside.computing),
    'keys loaded, MB': (await server.metric('veil_loaded_key_bytes')) / 1e6,
    "the worker's peak, MB": usageOf(server.workerPid()).peakMb,
  })
  for (const times of Object.values(beside)) expect(times.length).toBeGreaterThan(0)
})
