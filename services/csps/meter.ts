// Counts and charges what one CSPS stream uses. A frame is an input, and is charged only if it gets an answer.

import type { Frame__Output } from '../../common/generated/veil/v1/Frame.js'
import type { FrameReply } from '../../common/generated/veil/v1/FrameReply.js'
import type { InferResponse } from '../../common/generated/veil/v1/InferResponse.js'
import type { CallContext, Send } from '../calls.js'
import type { CallFacts } from '../operations/observer.js'
import type { MainNetwork } from './model.js'

export class Meter {
  private readonly refusing = new AbortController()
  /** Aborts when replies are withheld, so that the stream ends without waiting for another request. */
  readonly refused: AbortSignal = this.refusing.signal
  private readonly totals = {
    model: '',
    version: '',
    frames: 0,
    failedFrames: 0,
    inputs: 0,
    bytesIn: 0,
    bytesOut: 0,
  }
  private readonly inputsByModel = new Map<string, number>()

  constructor(
    private readonly context: Pick<CallContext, 'budget' | 'caller' | 'signal'>,
    private readonly respond: Send<InferResponse>,
  ) {}

  get facts(): CallFacts {
    const { totals, inputsByModel } = this
    const hasOthers = [...inputsByModel.keys()].some((name) => name !== `${totals.model}@${totals.version}`)
    return hasOthers ? { ...totals, inputsByModel: Object.fromEntries(inputsByModel) } : totals
  }

  receive({ description }: MainNetwork, frames: readonly Frame__Output[]): void {
    const { totals } = this
    totals.model = description.name
    totals.version = description.version
    totals.frames += frames.length
    for (const { tensor } of frames) totals.bytesIn += tensor.length
  }

  /** Sends the failures, and as many answers as the budget covers. Throws if that was not all of them. */
  async send({ description }: MainNetwork, replies: FrameReply[]): Promise<void> {
    const { totals, inputsByModel } = this
    const { budget, caller, signal } = this.context
    const answers = replies.filter(({ tensor }) => tensor)
    totals.failedFrames += replies.length - answers.length
    try {
      signal.throwIfAborted()
      const { charged, refusal } =
        answers.length > 0 ? await budget.chargeUpTo(caller, answers.length) : { charged: 0 }
      const withheld = new Set(answers.splice(charged))
      const name = `${description.name}@${description.version}`
      inputsByModel.set(name, (inputsByModel.get(name) ?? 0) + charged)
      totals.inputs += charged
      for (const { tensor } of answers) totals.bytesOut += tensor?.length ?? 0
      await this.respond({ replies: replies.filter((reply) => !withheld.has(reply)) })
      if (refusal) throw refusal
    } catch (error) {
      this.refusing.abort(error)
      throw error
    }
  }
}
