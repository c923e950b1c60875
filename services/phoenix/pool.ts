// The worker processes, and which of them runs a prediction. The first starts with the server, and each of the others
// when it is first chosen. One that dies fails its predictions as UNAVAILABLE, and another takes its place.

import { LRUCache } from 'lru-cache'
import type { Logger } from 'pino'
import { messageOf, VeilError } from '../../common/errors.js'
import type { EvaluatorName } from '../../engine/evaluators/select.js'
import { type Plan, programsOf, type StoredModel } from '../../engine/model/model.js'
import { workOf } from '../../engine/program/cost.js'
import { fullName } from '../models/registry.js'
import { plansToEncodeAhead } from './encode-ahead.js'
import { KeyCache } from './key-cache.js'
import { loadedBytesOf, type Prediction, type PredictionKey, type Preload, placePlan } from './prediction.js'
import type { PlacedPlan, WorkerSettings } from './worker/protocol.js'
import { WorkerProcess } from './worker-process.js'

/**
 * The wait before a dead worker is replaced, in case it dies as it starts. A prediction that arrives starts one at
 * once.
 */
const RESTART_DELAY_MS = 1000
/** Keys are copied to a second worker when the first is busier by this many predictions of the same size. */
const SPILL_PREDICTIONS = 2
/** How many routes' workers are remembered: far more than the uploads that can be under way. */
const MAX_ROUTES = 1024
/** The caller and route of work that the server starts itself. */
const AHEAD = 'ahead of callers'

export interface PoolSettings extends WorkerSettings {
  readonly workers: number
  readonly evaluator: EvaluatorName
  readonly keyCacheBytes: number
  /** A worker that has predictions must answer within this. */
  readonly timeoutMs: number
}

export class WorkerPool {
  deaths = 0
  readonly keys: KeyCache
  private readonly processes: (WorkerProcess | undefined)[]
  private readonly homes = new LRUCache<string, number>({ max: MAX_ROUTES })
  private served: readonly PlacedPlan[] = []
  private isClosed = false

  constructor(
    private readonly settings: PoolSettings,
    private readonly log: Logger,
  ) {
    this.keys = new KeyCache(settings.keyCacheBytes)
    this.processes = Array.from({ length: settings.workers }, () => undefined)
    this.workerAt(0)
  }

  /** Whether a further prediction would have to share a worker. */
  get isFull(): boolean {
    return this.processes.every((worker) => worker && worker.load > 0)
  }

  place(plan: Plan): PlacedPlan {
    return placePlan(plan, this.settings.evaluator)
  }

  /** Loads keys before their prediction comes. All preloads with one `route` go to one worker. */
  async preload(preload: Preload, route: string): Promise<void> {
    const index = this.homes.get(route) ?? this.chooseWorker([], 0)
    // A route is bound only once it has keys, since only keys show `chooseWorker` that a worker is taken.
    if (preload.keys.length > 0) this.homes.set(route, index)
    const worker = this.workerAt(index)
    const unpin = this.keys.pin(worker, preload.plan.runtime, preload.keys)
    try {
      await worker.preload(preload)
    } finally {
      unpin()
      this.unloadWithdrawn(worker)
    }
  }

  /** Frees what the workers hold for any other model, as soon as no prediction uses it, and gets new models ready. */
  retain(models: readonly StoredModel[]): void {
    const known = new Set(this.served.map(({ name }) => name))
    this.served = models.flatMap(({ plans }) => programsOf(plans).map((plan) => this.place(plan)))
    for (const worker of this.processes) if (worker) this.unloadWithdrawn(worker)
    const preferred = models.map(({ plans }) => this.place(plans[0]))
    const isNew = ({ name }: PlacedPlan): boolean => !known.has(name)
    if (preferred.some(isNew))
      void this.encodeAhead(plansToEncodeAhead(preferred, this.settings.weightCacheBytes).filter(isNew))
  }

  /** Runs a prediction. After an abort it settles only when the worker has stopped working on it. */
  async predict(prediction: Prediction, signal: AbortSignal): Promise<Uint8Array> {
    const { plan, keys } = prediction
    const worker = this.workerAt(this.chooseWorker(keys, workOf(plan)))
    const unpin = this.keys.pin(worker, plan.runtime, keys)
    try {
      return await worker.predict(prediction, signal)
    } finally {
      unpin()
      if (this.served.some(({ name }) => name === plan.name)) worker.prepare(plan)
      else this.unloadWithdrawn(worker)
    }
  }

  async close(): Promise<void> {
    this.isClosed = true
    await Promise.all(this.processes.map((worker) => worker?.kill()))
  }

  /** One at a time, so that together they take one caller's share of a worker. */
  private async encodeAhead(plans: readonly PlacedPlan[]): Promise<void> {
    const client = { async *readDigits() {} }
    for (const plan of plans) {
      const model = fullName(plan)
      await this.preload({ caller: AHEAD, plan, keys: [], client }, AHEAD).then(
        () => this.log.info({ model }, 'weights encoded'),
        (error) => this.log.debug({ model, reason: messageOf(error) }, 'weights not encoded'),
      )
    }
  }

  /**
   * Picks a worker: the one that has the keys, or else the least busy. If the first is much busier and the keys fit in
   * every worker, the least busy gets a copy.
   */
  private chooseWorker(keys: readonly PredictionKey[], work: number): number {
    const options = this.processes.map((worker, index) => ({
      index,
      load: worker?.load ?? 0,
      own: worker ? this.keys.bytesIn(worker, keys) : 0,
      all: () => (worker ? this.keys.totalIn(worker) : 0),
    }))
    const [home] = options.sort((a, b) => b.own - a.own || a.load - b.load || a.all() - b.all())
    const [calmest] = options.sort((a, b) => a.load - b.load)
    const canCopy = loadedBytesOf(keys) * options.length <= this.settings.keyCacheBytes
    return canCopy && home.load >= calmest.load + SPILL_PREDICTIONS * work ? calmest.index : home.index
  }

  private workerAt(index: number): WorkerProcess {
    if (this.isClosed) throw new VeilError('UNAVAILABLE', 'The server is stopping.')
    this.processes[index] ??= new WorkerProcess(this.settings, this.log, (worker, cause) => {
      this.processes[index] = undefined
      this.keys.forget(worker)
      if (this.isClosed) return
      this.deaths++
      this.log.error(cause, 'worker died')
      setTimeout(() => this.isClosed || this.workerAt(index), RESTART_DELAY_MS).unref()
    })
    return this.processes[index]
  }

  private unloadWithdrawn(worker: WorkerProcess): void {
    for (const runtime of worker.retain(this.served)) this.keys.forget(worker, runtime)
  }
}
