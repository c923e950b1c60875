// Prometheus metrics, and HTTP probes for what cannot speak gRPC or TLS. No label holds a caller's name or text.

import { createServer } from 'node:http'
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client'
import { listenHttp } from '../../common/node/listen.js'
import type { KeySets } from '../key-exchange/key-sets.js'
import type { Admission } from '../limits/admission.js'
import type { ModelRegistry } from '../models/registry.js'
import type { WorkerPool } from '../phoenix/pool.js'
import type { PredictionQueue } from '../phoenix/queue.js'
import type { Health } from './health.js'
import type { CallObserver } from './observer.js'
import type { Reloader } from './reloader.js'

export interface Measured {
  admission: Admission
  health: Health
  keySets: KeySets
  queue: PredictionQueue
  registry: ModelRegistry
  reloader: Reloader
  workers: WorkerPool
}

/** In seconds. They span a DescribeModel call and a queued prediction on the reference evaluator. */
const SECONDS_BUCKETS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180]
/** Scrapers and probes need few, and the gRPC port needs the file descriptors. */
const MAX_CONNECTIONS = 64

type Reading = [labels: Record<string, string>, value: number]

function measureState(metrics: Registry, parts: Measured): void {
  const { admission, health, keySets, queue, registry, reloader, workers } = parts
  const read = (
    Kind: typeof Gauge | typeof Counter,
    name: string,
    help: string,
    labelNames: string[],
    readings: () => Reading[],
  ) => {
    const collect = () => {
      metric.reset()
      for (const [labels, value] of readings()) metric.inc(labels, value)
    }
    const metric: Counter | Gauge = new Kind({ name, help, labelNames, registers: [metrics], collect })
  }
  read(Gauge, 'veil_ready', 'Whether the server takes calls.', [], () => [[{}, Number(health.isReady)]])
  read(Gauge, 'veil_open_streams', 'Calls in progress.', [], () => [[{}, admission.open]])
  read(Gauge, 'veil_queue_depth', 'Predictions that arrive, wait or run.', [], () => [[{}, queue.depth]])
  read(Gauge, 'veil_paused_predictions', 'Predictions that wait for their client.', [], () => [
    [{}, queue.paused],
  ])
  read(Gauge, 'veil_loaded_key_bytes', 'Keys in the workers.', [], () => [[{}, workers.keys.bytes]])
  read(Gauge, 'veil_stored_key_bytes', 'Key sets and uploads in the store.', [], () => [
    [{}, keySets.storedBytes],
  ])
  read(Counter, 'veil_worker_deaths_total', 'Phoenix workers that died.', [], () => [[{}, workers.deaths]])
  read(Gauge, 'veil_model_info', 'The served models.', ['model', 'version', 'scheme'], () =>
    registry
      .list()
      .map(({ description: { name, version, scheme } }) => [{ model: name, version, scheme }, 1]),
  )
  read(Gauge, 'veil_reload_failing', 'Whether the last reload failed.', ['what'], () =>
    [...reloader.failures].map(([what, reason]) => [{ what }, reason ? 1 : 0]),
  )
}

function measureCalls(metrics: Registry): CallObserver['begin'] {
  const registers = [metrics]
  const counter = (name: string, help: string, ...labelNames: string[]) =>
    new Counter({ name, help, labelNames, registers })
  const histogram = (name: string, help: string, ...labelNames: string[]) =>
    new Histogram({ name, help, labelNames, registers, buckets: SECONDS_BUCKETS })
  const calls = counter('veil_calls_total', 'Calls that have ended.', 'method', 'code')
  const refusals = counter('veil_refusals_total', 'Calls that a limit refused.', 'limit')
  const keyLoads = counter('veil_key_loads_total', 'Predictions whose keys were not in the cache.')
  const frames = counter('veil_csps_frames_total', 'Frames of CSPS streams that have ended.', 'model')
  const inputs = counter('veil_inputs_total', 'Inputs that calls have had answered.', 'model')
  const callSeconds = histogram('veil_call_seconds', 'The length of successful calls.', 'method')
  const stageSeconds = histogram('veil_stage_seconds', 'The stages of Phoenix predictions.', 'model', 'stage')
  return ({ method }) =>
    ({ code, ms, facts, stages }) => {
      const { model = '', limit = 'other' } = facts
      calls.inc({ method, code })
      if (code === 'OK') callSeconds.observe({ method }, ms / 1000)
      if (code === 'RESOURCE_EXHAUSTED') refusals.inc({ limit })
      if (facts.loadedKeys) keyLoads.inc()
      if (facts.inputs) inputs.inc({ model }, facts.inputs)
      if (facts.frames) frames.inc({ model }, facts.frames)
      for (const { name, start, end } of stages)
        stageSeconds.observe({ model, stage: name }, (end - start) / 1000)
    }
}

export async function serveMetrics(
  listen: string,
  parts: Measured,
): Promise<CallObserver & { address: string }> {
  const metrics = new Registry()
  collectDefaultMetrics({ register: metrics })
  measureState(metrics, parts)
  const begin = measureCalls(metrics)

  const server = createServer(async ({ url = '' }, response) => {
    const [path] = url.split('?')
    if (path === '/metrics')
      response.setHeader('content-type', metrics.contentType).end(await metrics.metrics())
    else if (path === '/livez') response.end()
    else if (path === '/readyz') response.writeHead(parts.health.isReady ? 200 : 503).end()
    else response.writeHead(404).end()
  })
  server.maxConnections = MAX_CONNECTIONS
  return {
    address: await listenHttp(server, listen),
    begin,
    async close() {
      server.close().closeAllConnections()
    },
  }
}
