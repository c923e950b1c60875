// Puts the server together. Each part is made here, once, and handed to those that need it.

import { setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from 'pino'
import { VeilError } from '../common/errors.js'
import { CspsInference, KeyExchange, Models, PhoenixInference } from '../common/grpc/contract.js'
import { resolveEvaluator } from '../engine/evaluators/select.js'
import { openBudget } from './budgets/open.js'
import { Calls } from './calls.js'
import { NetworkRunner } from './csps/runner.js'
import { cspsService } from './csps/service.js'
import { openIdentity } from './identity/identify.js'
import { openTls } from './identity/tls.js'
import { KeySets, keyLimitsOf } from './key-exchange/key-sets.js'
import { openKeyStore } from './key-exchange/open-store.js'
import { keyExchangeService } from './key-exchange/service.js'
import { Admission } from './limits/admission.js'
import { ModelRegistry } from './models/registry.js'
import { modelsService } from './models/service.js'
import { drain } from './operations/drain.js'
import type { CallObserver } from './operations/observer.js'
import { Reloader } from './operations/reloader.js'
import { WorkerPool } from './phoenix/pool.js'
import { Preloader } from './phoenix/preloader.js'
import { PredictionQueue } from './phoenix/queue.js'
import { phoenixService } from './phoenix/service.js'
import { Ports } from './ports.js'
import { addReflection } from './reflection.js'
import { checkSettings, type ServerSettings } from './settings.js'

export interface RunningServer {
  /** HOST:PORT, with the port that was chosen if 0 was asked for. */
  readonly address: string
  /** The same for browsers, if they are served. */
  readonly webAddress?: string
  /** Reads the models, certificates, tokens and JWKS file again. */
  reload(): Promise<void>
  /** Refuses new calls, lets those in progress finish for a while, and stops. */
  close(): Promise<void>
}

const OTLP_VARIABLES = ['OTEL_EXPORTER_OTLP_ENDPOINT', 'OTEL_EXPORTER_OTLP_TRACES_ENDPOINT']

export async function startServer(settings: ServerSettings, log: Logger): Promise<RunningServer> {
  checkSettings(settings)
  const reloader = new Reloader(log)
  const tls = await openTls(settings, reloader)
  const { source: identity, identify } = await openIdentity(settings, reloader, log)
  const registry = new ModelRegistry(settings.models, log)
  await registry.load()

  const { fallbackReason, ...evaluator } = await resolveEvaluator(settings.evaluator)
  if (fallbackReason)
    log.warn({ reason: fallbackReason }, 'no native evaluator; using the slower reference one')

  const keyStore = await openKeyStore(settings, log)
  const budget = await openBudget(settings, log)
  const keySets = new KeySets(keyStore, keyLimitsOf(settings), log)
  const phoenix = {
    ...settings,
    evaluator: evaluator.name,
    nice: settings.workerNice,
    timeoutMs: settings.workerTimeoutSeconds * 1000,
    keyCacheBytes: settings.keyCacheMb * 1e6,
    weightCacheBytes: settings.weightCacheMb * 1e6,
    pausedBytes: settings.pausedMb * 1e6,
  }
  const workers = new WorkerPool(phoenix, log)
  workers.retain(registry.ofScheme('phoenix'))
  const queue = new PredictionQueue(workers, phoenix)
  const networks = new NetworkRunner(settings.cspsWorkers, (err, { description: { name, version } }) =>
    log.error({ err, model: name, version }, 'CSPS worker died'),
  )
  const stopping = new AbortController()

  const admission = new Admission(settings)
  const observers: CallObserver[] = []
  const calls = new Calls(log, {
    identify,
    admission,
    budget,
    observers,
    idleMs: settings.idleSeconds * 1000,
  })
  const ports = new Ports(settings, tls, calls.faults, log)
  const { health } = ports
  ports.addService(Models, modelsService(calls, registry))
  const preloader = new Preloader(workers, keySets, phoenix.keyCacheBytes)
  ports.addService(KeyExchange, keyExchangeService(calls, registry, keySets, preloader))
  ports.addService(
    PhoenixInference,
    phoenixService(calls, registry, keySets, queue, settings.pausedSeconds * 1000),
  )
  ports.addService(CspsInference, cspsService(calls, registry, networks, stopping.signal))
  addReflection(ports.grpc, calls)

  let isClosing = false
  const updateReadiness = () => health.setReady(!isClosing && registry.list().length > 0)
  reloader.add('models', async () => {
    await registry.load()
    workers.retain(registry.ofScheme('phoenix'))
    networks.retain(registry.ofScheme('csps'))
    updateReadiness()
  })

  async function close(delayMs: number): Promise<void> {
    isClosing = true
    updateReadiness()
    reloader.close()
    await sleep(delayMs)
    const drained = drain(ports, admission, settings.drainSeconds * 1000, log)
    // A CSPS stream never ends by itself, so it is told to.
    stopping.abort(new VeilError('UNAVAILABLE', 'The server is stopping.'))
    await drained
    keySets.close()
    budget.close()
    await Promise.all([workers, networks, ...observers].map((part) => part.close()))
  }

  /** Starts metrics and traces. Their libraries are loaded only if they are asked for. */
  async function observe(): Promise<{ metricsAddress?: string }> {
    if (settings.otlpEndpoint || OTLP_VARIABLES.some((name) => process.env[name])) {
      const { exportTraces } = await import('./operations/traces.js')
      observers.push(exportTraces(settings.otlpEndpoint, log))
    }
    if (!settings.metricsListen) return {}
    const { serveMetrics } = await import('./operations/metrics.js')
    const measured = { admission, health, keySets, queue, registry, reloader, workers }
    const metrics = await serveMetrics(settings.metricsListen, measured)
    observers.push(metrics)
    return { metricsAddress: metrics.address }
  }

  try {
    const { metricsAddress } = await observe()
    const { address, webAddress } = await ports.listen()
    updateReadiness()
    reloader.start(settings.reloadSeconds * 1000)
    const cores = { threads: settings.threads, workers: settings.workers }
    log.info(
      { address, webAddress, metricsAddress, tls: Boolean(tls), identity, evaluator, ...cores },
      'listening',
    )
    return {
      address,
      webAddress,
      reload: () => reloader.reload(),
      close: () => close(settings.drainDelaySeconds * 1000),
    }
  } catch (error) {
    await close(0)
    throw error
  }
}
