// Whether a call may start. This is decided before any of a stream is read, so a refusal costs next to nothing.

import { KeyExchange } from '../../common/grpc/contract.js'
import type { ServerSettings } from '../settings.js'
import { LimitError } from './limit-error.js'
import { RateLimiter } from './rate-limiter.js'

/** The retry hint of a refusal. The server cannot know when a call will end, but most take less than this. */
const RETRY_HINT_MS = 250

interface Limit {
  readonly flag: string
  readonly most: number
}

/** Counts what is open, in all and for each caller. */
class Slots {
  taken = 0
  private readonly byCaller = new Map<string, number>()

  constructor(
    private readonly what: string,
    private readonly inAll: Limit,
    private readonly forEach: Limit,
  ) {}

  check(caller: string): void {
    if ((this.byCaller.get(caller) ?? 0) >= this.forEach.most) this.refuse('The caller', this.forEach)
    if (this.taken >= this.inAll.most) this.refuse('The server', this.inAll)
  }

  count(caller: string, change: 1 | -1): void {
    this.taken += change
    const held = (this.byCaller.get(caller) ?? 0) + change
    if (held > 0) this.byCaller.set(caller, held)
    else this.byCaller.delete(caller)
  }

  private refuse(who: string, { flag, most }: Limit): never {
    throw new LimitError(flag, `${who} is at its limit of ${most} ${this.what} at once.`, RETRY_HINT_MS)
  }
}

export class Admission {
  private readonly rate: RateLimiter
  private readonly streams: Slots
  private readonly uploads: Slots

  constructor(
    private readonly limits: Pick<
      ServerSettings,
      'streams' | 'callerStreams' | 'uploadStreams' | 'callerRate'
    >,
  ) {
    this.rate = new RateLimiter(limits.callerRate)
    this.streams = new Slots(
      'calls',
      { flag: 'streams', most: limits.streams },
      { flag: 'caller-streams', most: limits.callerStreams },
    )
    this.uploads = new Slots(
      'key parts',
      { flag: 'upload-streams', most: limits.uploadStreams },
      { flag: 'upload-streams', most: Math.ceil(limits.uploadStreams / 2) },
    )
  }

  get open(): number {
    return this.streams.taken
  }

  /** Throws a LimitError, or gives the function to call, once, when the call is over. */
  admit(caller: string, method: string): () => void {
    const needed = method === KeyExchange.UploadKeyPart.path ? [this.streams, this.uploads] : [this.streams]
    for (const slots of needed) slots.check(caller)
    const waitMs = this.rate.take(caller)
    if (waitMs > 0) {
      const message = `The caller is past its limit of ${this.limits.callerRate} calls a second.`
      throw new LimitError('caller-rate', message, waitMs)
    }
    for (const slots of needed) slots.count(caller, 1)
    return () => {
      for (const slots of needed) slots.count(caller, -1)
    }
  }
}
