// Runs frames through their main networks. Frames for one model share batches, whoever sent them.

import { Batcher } from '../../common/csps/batcher.js'
import { isFiniteFloat16 } from '../../common/csps/float16.js'
import { batchSize, tensorFault } from '../../common/csps/frames.js'
import { messageOf, VeilError } from '../../common/errors.js'
import type { MainNetwork } from './model.js'
import { NetworkThread } from './network-thread.js'

/** Called each time that a batch fails. The cause is for the log, and not for callers. */
export type FailureListener = (cause: unknown, model: MainNetwork) => void

export class NetworkRunner {
  private readonly threads: NetworkThread[]
  private readonly batchers = new WeakMap<MainNetwork, Batcher<Uint8Array, Uint8Array>>()
  private isClosed = false

  constructor(
    readonly workers: number,
    private readonly onFailure: FailureListener = () => {},
  ) {
    this.threads = Array.from({ length: workers }, () => new NetworkThread())
  }

  /** Gives the network's reply to a frame. A bad frame is refused before it joins a batch. */
  async run(model: MainNetwork, tensor: Uint8Array): Promise<Uint8Array> {
    const fault = tensorFault(tensor, model.description.input.shape)
    if (fault) throw new VeilError('INVALID_ARGUMENT', `The frame ${fault}.`)
    const reply = await this.batcherOf(model).add(tensor)
    if (isFiniteFloat16(reply)) return reply
    throw new VeilError(
      'INVALID_ARGUMENT',
      "The network's reply to the frame passes float16's limit of 65504.",
    )
  }

  /** Frees every loaded network but these. */
  retain(models: readonly MainNetwork[]): void {
    const versions = new Set(models.map(({ description }) => description.version))
    for (const thread of this.threads) thread.retain(versions)
  }

  async close(): Promise<void> {
    this.isClosed = true
    await Promise.all(this.threads.map((thread) => thread.close()))
  }

  private batcherOf(model: MainNetwork): Batcher<Uint8Array, Uint8Array> {
    let batcher = this.batchers.get(model)
    if (!batcher) {
      // A batch that loses its worker runs once more, on the replacement.
      const run = (frames: Uint8Array[]) =>
        this.runBatch(model, frames).catch(() => this.runBatch(model, frames))
      batcher = new Batcher(run, batchSize(model.description), this.workers)
      this.batchers.set(model, batcher)
    }
    return batcher
  }

  private async runBatch(model: MainNetwork, frames: Uint8Array[]): Promise<Uint8Array[]> {
    const thread = this.threads.reduce((best, other) => (other.load < best.load ? other : best))
    const replies = await thread.run(model, frames).catch((cause) => {
      if (!this.isClosed) this.onFailure(cause, model)
      // A VeilError from ONNX Runtime would be shown to callers, and would blame their frames.
      throw new Error(`The main network failed: ${messageOf(cause)}`, { cause })
    })
    const size = replies.length / frames.length
    return frames.map((_, index) => replies.subarray(index * size, (index + 1) * size))
  }
}
