import { WeightCache } from '../../../engine/program/weight-cache.js'
import { type Predictor, Runtime } from '../../../engine/runtime/runtime.js'
import type { PlacedPlan, WorkerSettings } from './protocol.js'

export interface OpenPlan {
  readonly plan: PlacedPlan
  readonly runtime: Runtime
  readonly predictor: Predictor
}

/**
 * How many runtimes keep their ciphertext memory between predictions. Every `light` plan shares one runtime, but
 * `one-round` plans may have one each, and each would keep its peak.
 */
const WARM_RUNTIMES = 2

/** Opens something once under a name. A failure is forgotten, so that the next use tries again. */
function openOnce<T>(opened: Map<string, Promise<T>>, name: string, open: () => Promise<T>): Promise<T> {
  const known = opened.get(name)
  if (known) return known
  const opening = open()
  opened.set(name, opening)
  opening.catch(() => opened.get(name) === opening && opened.delete(name))
  return opening
}

/** Removes these names from the map at once, and resolves with the values that did open. */
async function takeOut<T>(opened: Map<string, Promise<T>>, names: readonly string[]): Promise<T[]> {
  const taken = names.flatMap((name) => opened.get(name) ?? [])
  for (const name of names) opened.delete(name)
  return (await Promise.allSettled(taken)).flatMap((one) => (one.status === 'fulfilled' ? [one.value] : []))
}

/**
 * Replaces, in place, each array that is a view of a larger buffer by a copy. A view would keep its whole message
 * alive.
 */
function withOwnArrays<Data>(data: Data, copies = new Map<unknown, unknown>()): Data {
  if (typeof data !== 'object' || data === null) return data
  if (data instanceof Int32Array || data instanceof Float32Array || data instanceof Float64Array) {
    if (!copies.has(data)) copies.set(data, data.byteLength < data.buffer.byteLength ? data.slice() : data)
    return copies.get(data) as Data
  }
  for (const key in data) data[key] = withOwnArrays(data[key], copies)
  return data
}

/** The plans that a worker has been sent. Each is opened at its first use, and all share one cache of encoded weights. */
export class Plans {
  private readonly known = new Map<string, PlacedPlan>()
  private readonly opened = new Map<string, Promise<OpenPlan>>()
  private readonly runtimes = new Map<string, Promise<Runtime>>()
  private readonly weights: WeightCache
  /** The runtimes that keep memory ready for ciphertexts, the most recently used last. */
  private readonly warm = new Set<Runtime>()

  constructor(private readonly settings: WorkerSettings) {
    this.weights = new WeightCache(settings.weightCacheBytes)
  }

  add(plan: PlacedPlan): void {
    this.known.set(plan.name, withOwnArrays(plan))
  }

  async open(name: string): Promise<OpenPlan> {
    const opened = await openOnce(this.opened, name, async () => {
      const plan = this.known.get(name) as PlacedPlan
      const { keys, ...parameters } = plan.description.encryption
      const runtime = await openOnce(this.runtimes, plan.runtime, () =>
        Runtime.open(plan.evaluator, parameters, { threads: this.settings.threads }),
      )
      return { plan, runtime, predictor: runtime.load(plan, this.weights) }
    })
    this.keepWarm(opened.runtime)
    return opened
  }

  async withdraw(plans: readonly string[], runtimes: readonly string[]): Promise<void> {
    for (const name of plans) this.known.delete(name)
    const [opened, unused] = await Promise.all([
      takeOut(this.opened, plans),
      takeOut(this.runtimes, runtimes),
    ])
    for (const { predictor } of opened) predictor.close()
    for (const runtime of unused) {
      this.warm.delete(runtime)
      runtime.close()
    }
  }

  private keepWarm(runtime: Runtime): void {
    this.warm.delete(runtime)
    this.warm.add(runtime)
    if (this.warm.size <= WARM_RUNTIMES) return
    const [oldest] = this.warm
    this.warm.delete(oldest)
    oldest.trim()
  }
}
