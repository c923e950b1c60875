// Admits predictions and hands them to the workers. No prediction ever waits for another caller's client:
// - One with refreshes reserves all its memory when its header arrives, or is refused then. It starts at once.
// - One without refreshes waits until its keys fit beside those of others like it, which end with no help from a
//   client.

import { throwIfAborted } from '../../common/waiting.js'
import type { Plan } from '../../engine/model/model.js'
import { peakBytes } from '../../engine/program/cost.js'
import type { CallContext } from '../calls.js'
import type { StoredKey } from '../key-exchange/stored-keys.js'
import { FairCapacity } from '../limits/fair-capacity.js'
import { FairQueue } from '../limits/fair-queue.js'
import { LimitError, megabytes } from '../limits/limit-error.js'
import type { WorkerPool } from './pool.js'
import type { PredictStream } from './predict-stream.js'
import { loadedBytesOf, nameKeys, type PredictionClient, type PredictionKey } from './prediction.js'

/** A longer hint would use up a client's `retrySeconds` in one or two waits. */
const MAX_RETRY_HINT_MS = 5000
/** The retry hint for a prediction that would not fit in an idle server. It is so long that a client gives up. */
const HOPELESS_RETRY_MS = 600_000

export interface QueueLimits {
  readonly workers: number
  readonly queue: number
  readonly keyCacheBytes: number
  readonly paused: number
  readonly pausedBytes: number
}

export interface PredictionRequest<RequestedPlan = Plan> {
  readonly plan: RequestedPlan
  readonly inputs: number
  readonly keys: readonly StoredKey[]
  readonly stream: Pick<PredictStream, 'isPaused' | 'receiveInput'>
  readonly client: PredictionClient
}

interface Claim extends Pick<PredictionRequest, 'stream'> {
  readonly caller: string
  readonly canPause: boolean
  readonly ciphertextBytes: number
  readonly keys: readonly PredictionKey[]
}

export class PredictionQueue {
  private readonly capacity: FairCapacity<Claim>
  private readonly keyRoom: FairQueue
  /** An estimate of the time between the ends of predictions. */
  private retryHintMs = 500

  constructor(
    private readonly pool: WorkerPool,
    private readonly limits: QueueLimits,
  ) {
    const { workers, queue, paused, pausedBytes } = limits
    const busy = (flag: string, reason: string) =>
      new LimitError(flag, `The server is busy: ${reason}.`, this.retryHintMs)
    this.capacity = new FairCapacity<Claim>([
      {
        most: workers + queue,
        covers: ({ stream }) => !stream.isPaused,
        measure: ({ length }) => length,
        refusal: () => busy('queue', `its queue of ${queue} predictions is full`),
      },
      {
        most: paused,
        covers: ({ canPause }) => canPause,
        measure: ({ length }) => length,
        refusal: () => busy('paused', `it is at its limit of ${paused} predictions with refreshes at once`),
      },
      {
        most: pausedBytes,
        covers: ({ canPause }) => canPause,
        measure: (claims) => this.memoryOf(claims),
        refusal: (needed) =>
          busy(
            'paused-mb',
            `predictions with refreshes would hold ${megabytes(needed)}, and the limit is ${megabytes(pausedBytes)}`,
          ),
      },
    ])
    this.keyRoom = new FairQueue(limits.keyCacheBytes)
  }

  /** Predictions that are being received, are queued or are running. */
  get depth(): number {
    return this.capacity.claims.length - this.paused
  }

  /** Predictions whose client owes an answer. */
  get paused(): number {
    return this.capacity.claims.filter(({ stream }) => stream.isPaused).length
  }

  /**
   * Admits a prediction and runs it. Capacity is reserved before the ciphertext is read, so a refusal is quick and
   * memory is bounded.
   */
  run({ caller, signal, stage }: CallContext, request: PredictionRequest): Promise<Uint8Array> {
    const { inputs, stream, client } = request
    const plan = this.pool.place(request.plan)
    const keys = nameKeys(plan, request.keys)
    const canPause = plan.description.refreshes.length > 0
    const claim = { caller, stream, keys, canPause, ciphertextBytes: canPause ? peakBytes(plan) : 0 }
    if (canPause) this.assertFitsAlone(claim)

    return this.capacity.hold(claim, signal, async (lost) => {
      const received = stage('receive')
      const input = await stream.receiveInput()
      received()
      throwIfAborted(lost)
      if (this.pool.isFull) client.report({ stage: 'queued', fraction: 0 })
      const waited = stage('queue')
      const compute = async () => {
        waited()
        const computed = stage('compute')
        const started = performance.now()
        const result = await this.pool.predict({ caller, plan, keys, input, inputs, client }, lost)
        const sharedMs = (performance.now() - started) / Math.max(1, this.capacity.claims.length)
        this.retryHintMs = Math.min(sharedMs, MAX_RETRY_HINT_MS)
        computed()
        return result
      }
      return canPause ? compute() : this.keyRoom.inTurn({ caller, bytes: loadedBytesOf(keys) }, lost, compute)
    })
  }

  private assertFitsAlone(claim: Claim): void {
    const needed = this.memoryOf([claim])
    const { pausedBytes } = this.limits
    if (needed <= pausedBytes) return
    const message = `The prediction would hold ${megabytes(needed)} while it is paused, and the limit is ${megabytes(pausedBytes)}.`
    throw new LimitError('paused-mb', message, HOPELESS_RETRY_MS)
  }

  /**
   * The memory that these predictions hold. Those that use the same key share it, but each worker needs its own copy.
   */
  private memoryOf(claims: readonly Claim[]): number {
    const copies = new Map<string, number>()
    const counted = claims
      .flatMap(({ keys }) => keys)
      .filter(({ name }) => {
        const count = (copies.get(name) ?? 0) + 1
        copies.set(name, count)
        return count <= this.limits.workers
      })
    return claims.reduce((sum, { ciphertextBytes }) => sum + ciphertextBytes, loadedBytesOf(counted))
  }
}
