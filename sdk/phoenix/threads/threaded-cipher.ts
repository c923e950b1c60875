import { digitCount, type KeySpec } from '../../../common/ckks/keys.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import type { FreshShape, RefreshShape } from '../../../common/ckks/sizes.js'
import { VeilError } from '../../../common/errors.js'
import { inOrder } from '../../../common/in-order.js'
import type { PhoenixDescription, ResultLayout } from '../../../common/models/description.js'
import { inputShape, refreshShapes } from '../../../common/models/traffic.js'
import { forget, type Key, type Use, withKey } from './pool.js'

/** How many encryptions of zero to keep ready. At the `light` plan's sizes they take 5 MB. */
const LOOK_AHEAD = 8

/** How many key digits the thread makes ahead: enough to stay busy while a vault saves an increment. */
const DIGITS_AHEAD = 4

let lastId = 0

/** Encrypts and decrypts under one secret key, in the process's shared threads. */
export class ThreadedCipher {
  private readonly key: Key
  private isClosed = false

  constructor(
    parameters: CkksParameters,
    readonly secretKey: Uint8Array,
  ) {
    this.key = { id: ++lastId, parameters, secretKey }
  }

  /** The keys' digits in order, as they travel. The thread works a few ahead. */
  keyDigits(keys: readonly KeySpec[]): AsyncGenerator<Uint8Array, void> {
    const digits = keys.flatMap((key) =>
      Array.from({ length: digitCount(key) }, (_, digit) => ({ key, digit })),
    )
    return inOrder(
      digits,
      ({ key, digit }) => this.use((thread, id) => thread.call('keyDigit', id, key, digit)),
      { window: DIGITS_AHEAD },
    )
  }

  encrypt(values: Float64Array, scale: number, shape: FreshShape): Promise<Uint8Array> {
    return this.use((thread, id) => thread.call('encrypt', id, values, scale, shape))
  }

  refresh(bytes: Uint8Array, shape: RefreshShape): Promise<Uint8Array> {
    return this.use((thread, id) => thread.call('refresh', id, bytes, shape))
  }

  decrypt(bytes: Uint8Array, { primes, scale, period, ciphertexts }: ResultLayout): Promise<Float64Array> {
    return this.use((thread, id) => thread.call('decrypt', id, bytes, primes, scale, period, ciphertexts))
  }

  /**
   * Prepares, in idle time, the encryptions that follow `answered` refreshes of a prediction, or without it those of a
   * whole prediction.
   */
  prepare(description: PhoenixDescription, answered?: number): void {
    const input = inputShape(description)
    const answers = refreshShapes(description)
    const shapes = answered === undefined ? [input, ...answers] : [...answers.slice(answered), input]
    const upcoming = { shapes: shapes.slice(0, LOOK_AHEAD), result: description.result }
    // A fault shows again in the call that needs this work.
    this.use((thread, id) => thread.call('prepare', id, upcoming)).catch(() => {})
  }

  /** Opens the key, and throws if it is damaged. */
  start(): Promise<void> {
    return this.use(async () => {})
  }

  /** Wipes the key everywhere. This copy goes last, since a thread that is starting has yet to be sent it. */
  async close(): Promise<void> {
    this.isClosed = true
    await forget(this.key)
    this.key.secretKey.fill(0)
  }

  private async use<Result>(use: Use<Result>): Promise<Result> {
    if (this.isClosed) throw new VeilError('CANCELLED', 'The client is closed.')
    return withKey(this.key, use)
  }
}
