// One server's life as its operator sees it: metrics, traces, new models and a graceful end.

import { once } from 'node:events'
import { rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { service as Health } from 'grpc-health-check'
import { expect, test, vi } from 'vitest'
import { Models } from '../../common/grpc/contract.js'
import { saveModel } from '../../compiler/store/save.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { scoresModel } from '../support/models.js'
import { atEnd, eventually, newClient, newFolder, startServer } from '../support/server.js'
import { keysFor, outcome, wireClient } from '../support/wire.js'

const exports = []
const collector = createServer(async (request, response) => {
  exports.push({ url: request.url, body: await buffer(request) })
  response.end()
})
await once(collector.listen(0, '127.0.0.1'), 'listening')
atEnd(() => collector.close())

const models = newFolder()
const server = await startServer(models, {
  env: {
    VEIL_METRICS_LISTEN: '127.0.0.1:0',
    VEIL_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`,
    VEIL_RELOAD_SECONDS: '0.1',
    VEIL_QUEUE: '1',
    VEIL_DRAIN_DELAY_SECONDS: '2',
  },
})
const logged = (wanted) => server.log.filter(({ msg }) => msg === wanted)
const get = (path) => fetch(`http://${logged('listening')[0].metricsAddress}${path}`)
const scrape = async () => (await get('/metrics')).text()
const wire = wireClient(server.address)
const health = async (service) => (await wire.ask(Health.Check, { service })).status
const model = await scoresModel()
const keys = keysFor(model)
const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4737'

async function change(action, message) {
  const count = logged(message).length
  await action()
  return eventually(() => logged(message)[count])
}

test('is alive from the start, and ready once it has a model', async () => {
  expect([await health('liveness'), await health('readiness')]).toEqual(['SERVING', 'NOT_SERVING'])
  expect([(await get('/livez')).status, (await get('/readyz')).status]).toEqual([200, 503])
  await change(() => saveModel(model, models), 'models loaded')
  expect([await health('readiness'), (await get('/readyz')).status]).toEqual(['SERVING', 200])
})

test("counts calls, stages and key loads, with no caller's text in a label", async () => {
  await wire.upload(keys)
  await wire.predict(keys, { headers: { traceparent: `00-${TRACE_ID}-00f067aa0ba902b7-01` } })
  await wire.predict(keys)
  await outcome(wire.predict({ ...keys, model: { name: 'made-up', version: 'made-up' } }))
  const metrics = await scrape()
  expect(metrics).not.toContain('made-up')
  expect(metrics.split('\n')).toEqual(
    expect.arrayContaining([
      'veil_calls_total{method="/veil.v1.PhoenixInference/Predict",code="OK"} 2',
      'veil_calls_total{method="/veil.v1.PhoenixInference/Predict",code="NOT_FOUND"} 1',
      'veil_stage_seconds_count{model="scores",stage="compute"} 2',
      'veil_key_loads_total 0',
      'veil_queue_depth 0',
      'veil_ready 1',
      'veil_worker_deaths_total 0',
      'veil_reload_failing{what="models"} 0',
      `veil_stored_key_bytes ${Buffer.concat(keys.parts).length}`,
      `veil_model_info{model="scores",version="${keys.model.version}",scheme="phoenix"} 1`,
    ]),
  )
})

test('takes a new version, which the SDK follows, and frees the old one', async () => {
  const scores = await (await newClient(server.address)).phoenix('scores')
  const best = async () => (await scores.predict(Float32Array.of(1, 0, 0, 0))).scores[0]
  expect(await best()).toBeCloseTo(1, 2)
  const doubled = await scoresModel({ gain: 2 })
  const unloaded = await change(() => saveModel(doubled, models, { replace: true }), 'models unloaded')
  expect(unloaded.models).toEqual([`scores@${keys.model.version}`])
  await vi.waitFor(() => wire.ask(Models.DescribeModel, doubled.description), { timeout: 60_000 })
  expect(await best()).toBeCloseTo(2, 2)

  await change(() => writeFileSync(join(models, 'scores', 'arrays.gz'), 'half copied'), 'model skipped')
  expect(await best()).toBeCloseTo(2, 2)
})

test('serves models again after all were withdrawn and their evaluators closed', async () => {
  const fast = doublingModel('fast')
  const add = () => change(() => saveCspsModels(models, fast), 'models loaded')
  const remove = (name, message) => change(() => rmSync(join(models, name), { recursive: true }), message)
  await add()
  const classifier = await (await newClient(server.address)).csps('fast', { head: fast.head })
  expect((await classifier.predict(fast.input(1))).class).toBe(1)
  await remove('fast', 'models loaded')
  await remove('scores', 'models unloaded')
  await expect(classifier.predict(fast.input(1))).rejects.toMatchObject({ code: 'NOT_FOUND' })
  expect(await health('readiness')).toBe('NOT_SERVING')

  await add()
  await change(() => saveModel(model, models), 'models loaded')
  expect((await classifier.predict(fast.input(2))).class).toBe(2)
  await wire.predict(keys)
  expect(logged('worker started')).toHaveLength(1)
})

test('on SIGTERM stops being ready, finishes its calls, refuses new ones, and does not wait for a watcher', async () => {
  const watched = []
  const onResponse = ({ status }) => watched.push(status)
  const watcher = outcome(wire.collect(Health.Watch, [{ service: 'readiness' }], { onResponse }))
  process.kill(server.workerPid(), 'SIGSTOP')
  const inProgress = [wire.predict(keys), wire.predict(keys)]
  await eventually(async () => (await scrape()).includes('veil_queue_depth 2'))
  await outcome(wire.predict(keys))
  expect(await scrape()).toContain('veil_refusals_total{limit="queue"} 1')

  const stopped = server.stop()
  await eventually(() => watched.length === 2)
  expect(watched).toEqual(['SERVING', 'NOT_SERVING'])
  await wire.ask(Models.DescribeModel, { name: 'scores' })
  expect([(await get('/livez')).status, (await get('/readyz')).status]).toEqual([200, 503])
  await eventually(
    async () => (await outcome(wireClient(server.address).ask(Health.Check, {}))).code === 'UNAVAILABLE',
  )
  process.kill(server.workerPid(), 'SIGCONT')
  await Promise.all([...inProgress, stopped, watcher])
  expect(server.log.filter(({ msg }) => /cut off/.test(msg))).toEqual([])
})

test("has sent its spans to the collector by then, under the caller's trace", () => {
  expect(server.log.filter(({ traceId }) => traceId === TRACE_ID)).toMatchObject([
    { model: 'scores', code: 'OK' },
  ])
  expect(new Set(exports.map(({ url }) => url))).toEqual(new Set(['/v1/traces']))
  const sent = Buffer.concat(exports.map(({ body }) => body)).toString('latin1')
  // The call's span, and one for each of its three stages.
  expect(sent.split(Buffer.from(TRACE_ID, 'hex').toString('latin1'))).toHaveLength(1 + 4)
  for (const text of ['veil.v1.PhoenixInference/Predict', 'compute', 'veil.requestId'])
    expect(sent).toContain(text)
})
