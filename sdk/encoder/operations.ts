// What an encoder's thread does. It runs one encoder.

import { Encoder, type Encoding, type RawInput } from '../../common/encoder/encoder.js'
import type { Prepared } from '../../common/encoder/feeds.js'
import { encodeNoisy } from '../../common/encoder/noisy.js'
import { free } from '../../common/memory.js'
import type { Noise } from '../../common/models/description.js'
import { secureRandom } from '../../common/random.js'

let encoder: Encoder

export const encoderOperations = {
  async openEncoder(file: Uint8Array, title: string): Promise<void> {
    encoder = await Encoder.open(file, title)
    free(file)
    // The first run is the slowest, and would otherwise be the first input's.
    await encoder.run([encoder.blank()])
  },
  encode: (input: RawInput | undefined): Promise<Encoding> => encoder.encode(input),
  prepare: (input: RawInput | undefined): Prepared => encoder.prepare(input),
  /** Encodes `count` noisy copies. A blank stands in for an input that was refused, and takes as long. */
  encodeNoisy: (prepared: Prepared | undefined, noise: Noise, count: number): Promise<Float32Array[]> =>
    encodeNoisy(encoder, prepared ?? encoder.blank(), noise, count, secureRandom),
}

export type EncoderOperations = typeof encoderOperations
