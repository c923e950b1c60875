import type { FrameReply } from '../../common/generated/veil/v1/FrameReply.js'
import type { Send } from '../calls.js'

/**
 * Sends a stream's replies in order. A reply counts against the capacity until the stream has taken it, so a caller
 * that stops reading soon stops being read.
 */
export class ReplyQueue {
  private readonly messages: { batches: number; sent: Promise<void> }[] = []
  private owed = 0

  /** `capacity` is in batches, of which a message may be a fraction. */
  constructor(private readonly capacity: number) {}

  /** Queues one message of replies, and resolves when there is room for more. */
  async add(replies: Promise<FrameReply>[], batches: number, send: Send<FrameReply[]>): Promise<void> {
    const sent = Promise.all([Promise.all(replies), this.flush()]).then(([replies]) => send(replies))
    // A send fails only when the call is over or its budget refuses it, and the next wait throws that.
    sent.catch(() => {})
    this.messages.push({ batches, sent })
    this.owed += batches
    while (this.owed >= this.capacity) {
      const [oldest] = this.messages.splice(0, 1)
      await oldest.sent
      this.owed -= oldest.batches
    }
  }

  /** Resolves when all that is owed has been sent. */
  async flush(): Promise<void> {
    await this.messages.at(-1)?.sent
  }
}
