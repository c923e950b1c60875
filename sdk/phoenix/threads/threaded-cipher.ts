import type { CkksParameters } from '../../../common/ckks/parameters.js'
import type { FreshShape } from '../../../common/ckks/sizes.js'
import { VeilError } from '../../../common/errors.js'
import type { PhoenixDescription, ResultLayout } from '../../../common/models/description.js'
import { inputShape, REFRESH_PRIMES, refreshShapes } from '../../../common/models/traffic.js'
import { CryptoThread } from './crypto-thread.js'

/** Encryptions of zero to have ready. At the `light` plan's sizes they take 5 MB. */
const LOOK_AHEAD = 8

/** Encrypts and decrypts under one secret key, in a thread that starts when needed and is replaced if it dies. */
export class ThreadedCipher {
  private current?: { thread: CryptoThread; opened: Promise<void> }
  private isClosed = false

  constructor(
    private readonly parameters: CkksParameters,
    private readonly secretKey: Uint8Array,
  ) {}

  async encrypt(values: Float64Array, scale: number, shape: FreshShape): Promise<Uint8Array> {
    return (await this.start()).call('encrypt', values, scale, shape)
  }

  async refresh(bytes: Uint8Array, shape: FreshShape): Promise<Uint8Array> {
    return (await this.start()).call('refresh', bytes, shape)
  }

  async decrypt(bytes: Uint8Array, { primes, scale }: ResultLayout): Promise<Float64Array> {
    return (await this.start()).call('decrypt', bytes, primes, scale)
  }

  /** Spends idle time on what comes after `answered` refreshes of a prediction, or on a whole one. */
  prepare(description: PhoenixDescription, answered?: number): void {
    const input = inputShape(description)
    const answers = refreshShapes(description)
    const shapes = answered === undefined ? [input, ...answers] : [...answers.slice(answered), input]
    const upcoming = {
      shapes: shapes.slice(0, LOOK_AHEAD),
      levels: [...(answers.length > 0 ? [REFRESH_PRIMES] : []), description.result.primes],
    }
    // A fault shows again in the call that needs this work.
    this.start()
      .then((thread) => thread.prepare(upcoming))
      .catch(() => {})
  }

  async start(): Promise<CryptoThread> {
    if (this.isClosed) throw new VeilError('CANCELLED', 'The client is closed.')
    if (!this.current || this.current.thread.hasEnded) {
      const thread = new CryptoThread()
      this.current = { thread, opened: thread.call('openCipher', this.parameters, this.secretKey) }
    }
    const { thread, opened } = this.current
    await opened
    return thread
  }

  /** Frees the thread once it has done what was asked of it. A later use starts another. */
  async rest(): Promise<void> {
    if (!this.current) return
    const { thread, opened } = this.current
    this.current = undefined
    await opened.then(() => thread.call('closeCipher')).catch(() => {})
    await thread.close()
  }

  close(): Promise<void> {
    this.isClosed = true
    this.secretKey.fill(0)
    return this.rest()
  }
}
