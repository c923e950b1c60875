// What an encoder's thread does. It runs one encoder.

import { Encoder, type Encoding, type RawInput } from '../../common/encoder/encoder.js'

let encoder: Encoder

export const encoderOperations = {
  async openEncoder(file: Uint8Array, title: string): Promise<void> {
    encoder = await Encoder.open(file, title)
    // The first run is the slowest, and would otherwise be the first input's.
    await encoder.run([encoder.blank()])
  },
  encode: (input: RawInput | undefined): Promise<Encoding> => encoder.encode(input),
}

export type EncoderOperations = typeof encoderOperations
