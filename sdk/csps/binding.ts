// The two ways to hide an input x with a fresh secret s, and to recover the head's input from the reply y.
//
//   binding   sent            key                            head's input
//   unit      bind(x, s)      conj F(s)                      F⁻¹(F(y) · key)
//   phase     s · √(H·W)      F(x) · conj F(s) / √(H·W)      F⁻¹(F(y) · key)
//
// Under `phase` nothing that is sent has touched x, and nothing divides by F(x), so its zeros do no harm.
// A secret stays a spectrum from its drawing to its wiping, which leaves four transforms for each channel.

import { fromFloat16, isFiniteFloat16, toFloat16 } from '../../common/csps/float16.js'
import { VeilError } from '../../common/errors.js'
import { type CspsDescription, featureCount } from '../../common/models/description.js'
import { multiply } from './fourier/line.js'
import { PlaneTransform } from './fourier/plane.js'
import { drawSecret } from './secret.js'
import { channelOf, conjugate } from './spectra.js'

/** Wiped keys are kept for reuse up to this size, since each new buffer brings a full garbage collection nearer. */
const SPARE_KEY_BYTES = 4 << 20

export interface Concealed {
  /** What the server sees, in float16. */
  readonly tensor: Uint8Array
  /** One spectrum for each channel. It is the only copy of the secret, and its holder must `discard` it. */
  readonly key: Float64Array
}

export class Binder {
  private readonly isUnit: boolean
  private readonly channels: number
  private readonly outputChannels: number
  private readonly area: number
  private readonly plane: PlaneTransform
  private readonly spectrum: Float64Array
  private readonly sent: Float32Array
  private readonly spareKeys: Float64Array[] = []

  constructor({ binding, input, outputShape }: Pick<CspsDescription, 'binding' | 'input' | 'outputShape'>) {
    const [channels, height, width] = input.shape
    this.isUnit = binding === 'unit'
    this.channels = channels
    this.outputChannels = outputShape[0]
    this.area = height * width
    this.plane = new PlaneTransform(height, width)
    this.spectrum = new Float64Array(this.plane.spectrumLength)
    this.sent = new Float32Array(featureCount(input.shape))
  }

  /** Binds an input with a fresh secret for each channel. No caller can supply a secret, so none is used twice. */
  conceal(input: Float32Array): Concealed {
    const { plane, spectrum, area } = this
    const key = this.spareKeys.pop() ?? new Float64Array(this.channels * spectrum.length)
    for (let channel = 0; channel < this.channels; channel++) {
      const pixels = channelOf(input, channel, area)
      const sent = channelOf(this.sent, channel, area)
      const secret = channelOf(key, channel, spectrum.length)
      drawSecret(plane, secret)
      if (this.isUnit) {
        plane.forward(pixels, spectrum)
        multiply(spectrum, spectrum, secret)
        plane.inverse(spectrum, sent)
        conjugate(secret)
      } else {
        spectrum.set(secret)
        plane.inverse(spectrum, sent, Math.sqrt(area))
        conjugate(secret)
        plane.forward(pixels, spectrum)
        multiply(secret, secret, spectrum)
      }
    }
    const tensor = toFloat16(this.sent)
    this.wipe()
    if (isFiniteFloat16(tensor)) return { tensor, key }
    this.discard(key)
    throw new VeilError('INVALID_ARGUMENT', "The bound input passes float16's limit of 65504; scale it down.")
  }

  /**
   * Unbinds a reply into `revealed`, which is the head's input. With F output channels for each input channel, channel
   * j takes key ⌊j / F⌋.
   */
  reveal(reply: Uint8Array, key: Float64Array, revealed: Float32Array): void {
    const { plane, spectrum, area, channels, outputChannels } = this
    const gain = this.isUnit ? 1 : 1 / Math.sqrt(area)
    fromFloat16(reply, revealed)
    for (let channel = 0; channel < outputChannels; channel++) {
      const values = channelOf(revealed, channel, area)
      const source = Math.floor((channel * channels) / outputChannels)
      plane.forward(values, spectrum)
      multiply(spectrum, spectrum, channelOf(key, source, spectrum.length))
      plane.inverse(spectrum, values, gain)
    }
    this.wipe()
  }

  /** Wipes a key, which its holder must not touch again. */
  discard(key: Float64Array): void {
    key.fill(0)
    if ((this.spareKeys.length + 1) * key.byteLength <= SPARE_KEY_BYTES) this.spareKeys.push(key)
  }

  private wipe(): void {
    this.plane.wipe()
    this.spectrum.fill(0)
    this.sent.fill(0)
  }
}
