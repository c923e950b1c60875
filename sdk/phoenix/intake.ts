// From an app's inputs to what is encrypted: through the app's encoder, if the model has one.

import { assertEncoderOf, type IdentifiedEncoder } from '../../common/encoder/file.js'
import { VeilError } from '../../common/errors.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { abortable } from '../../common/waiting.js'
import type { Connection } from '../connection.js'
import type { ThreadedEncoder } from '../encoder/threaded.js'
import type { Input } from '../input.js'
import { lazily } from '../lazily.js'
import type { PhoenixOptions } from './model.js'
import type { Watch } from './progress.js'

export interface Taken {
  /** An error stands for an input that could not be encoded. */
  readonly input: Input | VeilError
  readonly truncated?: boolean
}

export class Intake {
  private constructor(
    private readonly identity?: IdentifiedEncoder,
    private readonly encoder?: ThreadedEncoder,
  ) {}

  /** An app without an encoder loads none of the code that runs one. */
  static async open(connection: Connection, { encoder: source, signal }: PhoenixOptions): Promise<Intake> {
    if (source === undefined) return new Intake()
    const { readEncoder, ThreadedEncoder } = await lazily(import('../encoder/threaded.js'))
    const { bytes, ...identity } = await readEncoder(source, signal)
    return new Intake(identity, ThreadedEncoder.start(connection, { ...identity, bytes }))
  }

  /** Refuses a version of the model that was compiled with another encoder, or with none. */
  check(description: PhoenixDescription): void {
    assertEncoderOf(description, this.identity)
  }

  async ready({ signal }: Watch): Promise<void> {
    if (this.encoder) await abortable(this.encoder.ready, signal)
  }

  /** The promise never rejects. */
  take(input: Input, { onProgress }: Watch): Promise<Taken> {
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
