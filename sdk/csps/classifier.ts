// The trusted half of a CSPS prediction, whatever carries its frames: bind, unbind, run the head, and average.

import { openSession } from '#device/heads'
import { Batcher } from '../../common/csps/batcher.js'
import { batchSize, type FrameShapes, tensorFault } from '../../common/csps/frames.js'
import { VeilError } from '../../common/errors.js'
import { type CspsDescription, featureCount } from '../../common/models/description.js'
import { classOf, probabilitiesOf } from '../../common/models/verdict.js'
import type { OnnxSession } from '../../common/onnx/runtime.js'
import { Binder } from './binding.js'
import type { Head } from './head.js'
import { channelOf } from './spectra.js'

/** One batch for each stage (binding, upload, the network, download and the head), and one to spare. */
const BATCHES_IN_FLIGHT = 6

/** Takes one bound tensor to the main network, and brings back its reply. */
export type RunNetwork = (tensor: Uint8Array) => Promise<Uint8Array>

export interface Classification {
  class: number
  label: string
  /** One for each class: the mean of the softmax over the ensemble's secrets. */
  probabilities: number[]
}

interface Reply {
  readonly tensor: Uint8Array
  readonly key: Float64Array
}

/** How many inputs must be in flight to keep both sides busy. */
export function defaultWindow(shapes: FrameShapes, ensemble = 1): number {
  return Math.max(2, Math.ceil((BATCHES_IN_FLIGHT * batchSize(shapes)) / ensemble))
}

export class Classifier {
  private readonly binder: Binder
  private readonly batcher: Batcher<Reply, number[]>
  private readonly revealed: Float32Array
  private closing?: Promise<void>

  private constructor(
    private readonly description: CspsDescription,
    private readonly session: OnnxSession,
  ) {
    const size = batchSize(description)
    this.binder = new Binder(description)
    this.batcher = new Batcher((replies) => this.runHead(replies), size)
    this.revealed = new Float32Array(size * featureCount(description.outputShape))
  }

  /** Loads the head. `description` must come from `pairWith`. */
  static async open(head: Head, description: CspsDescription): Promise<Classifier> {
    return new Classifier(description, await openSession(head.file))
  }

  /**
   * Classifies a checked input. The input is read before this first awaits, so the caller may then reuse its buffer.
   */
  async classify(input: Float32Array, ensemble: number, runNetwork: RunNetwork): Promise<Classification> {
    const probabilities = await (ensemble === 1
      ? this.vote(input, runNetwork)
      : this.poll(input, ensemble, runNetwork))
    // The cause may depend on the input, so it must not lead to a retry that the server could see.
    if (!probabilities.every(Number.isFinite)) {
      throw new VeilError('BAD_RESPONSE', "The head's scores for the server's reply are not finite.")
    }
    const best = classOf(probabilities)
    return { class: best, label: this.description.labels[best], probabilities }
  }

  close(): Promise<void> {
    this.closing ??= this.session.close()
    return this.closing
  }

  private async poll(input: Float32Array, ensemble: number, runNetwork: RunNetwork): Promise<number[]> {
    const votes = await Promise.all(Array.from({ length: ensemble }, () => this.vote(input, runNetwork)))
    return votes[0].map((_, c) => votes.reduce((sum, vote) => sum + vote[c], 0) / ensemble)
  }

  /** Classifies the input under one fresh secret, which is wiped at the end. */
  private async vote(input: Float32Array, runNetwork: RunNetwork): Promise<number[]> {
    const { tensor: sent, key } = this.binder.conceal(input)
    try {
      const tensor = await runNetwork(sent)
      const fault = tensorFault(tensor, this.description.outputShape)
      if (fault) throw new VeilError('BAD_RESPONSE', `The server's reply ${fault}.`)
      return await this.batcher.add({ tensor, key })
    } finally {
      this.binder.discard(key)
    }
  }

  private async runHead(replies: Reply[]): Promise<number[][]> {
    if (this.closing) throw new VeilError('CANCELLED', 'The model is closed.')
    const { outputShape, labels } = this.description
    const values = featureCount(outputShape)
    const data = this.revealed.subarray(0, replies.length * values)
    try {
      for (const [index, { tensor, key }] of replies.entries()) {
        this.binder.reveal(tensor, key, channelOf(data, index, values))
      }
      const logits = await this.session.run({ data, shape: [replies.length, ...outputShape] })
      if (logits.shape.join() !== [replies.length, labels.length].join()) {
        throw new VeilError('INVALID_ARGUMENT', 'The head does not give one score for each of its labels.')
      }
      return replies.map((_, index) =>
        probabilitiesOf('softmax', [...channelOf(logits.data, index, labels.length)]),
      )
    } finally {
      data.fill(0)
    }
  }
}
