// From an app's inputs to what is encrypted: through the app's encoder, if the model has one.

import { assertEncoderOf, type IdentifiedEncoder } from '../../common/encoder/file.js'
import { VeilError } from '../../common/errors.js'
import { copyCount } from '../../common/models/copies.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { abortable } from '../../common/waiting.js'
import type { Connection } from '../connection.js'
import type { ThreadedEncoder } from '../encoder/threaded.js'
import type { Input } from '../input.js'
import { lazily } from '../lazily.js'
import type { PhoenixOptions } from './model.js'
import type { Watch } from './progress.js'

export interface EncodedInput {
  /** The input, or the error from encoding it. For noisy copies it is the list of their encodings. */
  readonly input: Input | VeilError
  readonly truncated?: boolean
  /** The input has yet to be encoded, by `forAttempt`. */
  readonly isRaw?: boolean
}

export class InputEncoding {
  private constructor(
    private readonly identity?: IdentifiedEncoder,
    private readonly encoder?: ThreadedEncoder,
  ) {}

  /** Starts the model's encoder, if the app gave one. Otherwise none of the code that runs encoders is loaded. */
  static async open(
    connection: Connection,
    { encoder: source, signal }: PhoenixOptions,
  ): Promise<InputEncoding> {
    if (source === undefined) return new InputEncoding()
    const { readEncoder, ThreadedEncoder } = await lazily(import('../encoder/threaded.js'))
    const { bytes, ...identity } = await readEncoder(source, signal)
    return new InputEncoding(identity, ThreadedEncoder.start(connection, { ...identity, bytes }))
  }

  /** Refuses a version of the model that was compiled with another encoder, or with none. */
  check(description: PhoenixDescription): void {
    assertEncoderOf(description, this.identity)
  }

  async ready({ signal }: Watch): Promise<void> {
    if (this.encoder) await abortable(this.encoder.ready, signal)
  }

  /**
   * Encodes an input, unless noise must be added first. A failure becomes the `input`, so the promise never rejects.
   */
  take(input: Input, { certificate }: PhoenixDescription, watch: Watch): Promise<EncodedInput> {
    return certificate?.drawnByClient ? Promise.resolve({ input, isRaw: true }) : this.encode(input, watch)
  }

  /**
   * Finishes the inputs for one attempt at a call. Noisy copies are drawn here, since a verdict holds only for the
   * noise that its own version states, and no draw may be sent twice.
   */
  async forAttempt(
    inputs: readonly EncodedInput[],
    description: PhoenixDescription,
    watch: Watch,
  ): Promise<EncodedInput[]> {
    const { encoder } = this
    const { certificate } = description
    const finish = async (taken: EncodedInput): Promise<EncodedInput> => {
      if (!encoder || !certificate?.drawnByClient)
        return taken.isRaw ? this.encode(taken.input, watch) : taken
      if (!taken.isRaw) return { input: encodedTooSoon(description) }
      return {
        input: await encoder.encodeNoisy(taken.input, certificate.noise, copyCount(description), watch),
      }
    }
    return abortable(Promise.all(inputs.map(finish)), watch.signal)
  }

  private encode(input: Input, { onProgress }: Watch): Promise<EncodedInput> {
    if (!this.encoder) return Promise.resolve({ input })
    onProgress?.({ stage: 'encoding', fraction: 0 })
    return this.encoder
      .encode(input)
      .then((result) =>
        result instanceof VeilError
          ? { input: result }
          : { input: result.values, truncated: result.truncated },
      )
  }
}

function encodedTooSoon({ name, version }: PhoenixDescription): VeilError {
  return new VeilError(
    'FAILED_PRECONDITION',
    `Version ${version} of ${name} adds noise before the encoder, and this input was encoded for a version that did not. Ask again.`,
  )
}
