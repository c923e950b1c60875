// An app's encoder, in a thread of its own. It sees the plain input, so it comes from the app and never from the server.

import { Mutex } from 'async-mutex'
import { encoderScript } from '#device/encoder-script'
import { readBytes } from '#device/files'
import type { Encoding, RawInput } from '../../common/encoder/encoder.js'
import { type IdentifiedEncoder, identifyEncoder } from '../../common/encoder/file.js'
import { messageOf, VeilError } from '../../common/errors.js'
import type { Noise } from '../../common/models/description.js'
import { abortable, inTurn } from '../../common/waiting.js'
import type { Connection } from '../connection.js'
import { type Input, isImage } from '../input.js'
import type { Watch } from '../phoenix/progress.js'
import { Thread } from '../threads/thread.js'
import type { EncoderOperations } from './operations.js'

export type EncoderSource = string | URL | Uint8Array

export interface EncoderFile extends IdentifiedEncoder {
  readonly bytes: Uint8Array
}

/** The copies encoded in one call to the thread. Between calls, progress is reported and the signal is heeded. */
const COPIES_AT_ONCE = 16

/** Each client's running encoders, by digest. Its models share an encoder's thread, which ends with the client. */
const running = new WeakMap<Connection, Map<string, ThreadedEncoder>>()

export async function readEncoder(source: EncoderSource, signal?: AbortSignal): Promise<EncoderFile> {
  const isNamed = typeof source === 'string' || source instanceof URL
  if (!isNamed && !(source instanceof Uint8Array))
    throw new VeilError('INVALID_ARGUMENT', 'The `encoder` must be a path, a URL or a Uint8Array.')
  const title = isNamed ? `The encoder ${source}` : 'The encoder'
  const reading = isNamed
    ? readBytes(source, signal).catch((cause) => {
        throw new VeilError('INVALID_ARGUMENT', `${title} cannot be read: ${messageOf(cause)}`, { cause })
      })
    : // What runs must be what was hashed, whatever the app does with its bytes.
      Promise.resolve(new Uint8Array(source))
  const bytes = await abortable(reading, signal)
  return { ...(await identifyEncoder(bytes, title)), bytes }
}

export class ThreadedEncoder {
  private readonly thread = new Thread<EncoderOperations>("encoder's", encoderScript())
  /** One input's copies are finished first, so that they are sent while the next one's are made. */
  private readonly copying = new Mutex()
  readonly ready: Promise<void>

  private constructor({ bytes, title }: EncoderFile) {
    this.thread.handOver(bytes)
    this.ready = this.thread.call('openEncoder', bytes, title)
    this.ready.catch(() => this.thread.close())
  }

  static start(connection: Connection, file: EncoderFile): ThreadedEncoder {
    const encoders = running.get(connection) ?? new Map<string, ThreadedEncoder>()
    running.set(connection, encoders)
    const known = encoders.get(file.ref.digest)
    if (known && !known.thread.hasEnded) return known
    const encoder = new ThreadedEncoder(file)
    encoders.set(file.ref.digest, encoder)
    const close = (): void => void encoder.thread.close()
    if (connection.closed.aborted) close()
    else connection.closed.addEventListener('abort', close)
    return encoder
  }

  /**
   * Encodes one input. It resolves with an error and never rejects, since a decoy must still be sent in the input's
   * place.
   */
  encode(input: Input): Promise<Encoding | VeilError> {
    return this.thread.call('encode', rawOf(input)).catch((error: VeilError) => error)
  }

  /**
   * Encodes `count` copies, each with fresh noise. Like `encode` it resolves with an error: only the signal makes it
   * reject.
   */
  encodeNoisy(
    input: Input,
    noise: Noise,
    count: number,
    { signal, onProgress }: Watch,
  ): Promise<Float32Array[] | VeilError> {
    const { thread } = this
    const encodeAll = async (): Promise<Float32Array[] | VeilError> => {
      let fault: VeilError | undefined
      const noted = (error: VeilError): undefined => {
        fault ??= error
      }
      const prepared = await abortable(thread.call('prepare', rawOf(input)).catch(noted), signal)
      const copies: Float32Array[] = []
      for (let done = 0; done < count; done += COPIES_AT_ONCE) {
        onProgress?.({ stage: 'encoding', fraction: done / count })
        const run = thread.call('encodeNoisy', prepared, noise, Math.min(COPIES_AT_ONCE, count - done))
        copies.push(...((await abortable(run.catch(noted), signal)) ?? []))
      }
      return fault ?? copies
    }
    return inTurn(this.copying, encodeAll, signal)
  }
}

/**
 * The input in a form that a thread can be sent, or undefined, which the encoder refuses in the time that any input
 * takes.
 */
function rawOf(input: Input): RawInput | undefined {
  if (typeof input === 'string' || input instanceof Float32Array) return input
  if (Array.isArray(input) || input instanceof Float64Array)
    return Float32Array.from(input, (value) => (typeof value === 'number' ? value : Number.NaN))
  return isImage(input) ? input : undefined
}
