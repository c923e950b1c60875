// The 2D Fourier transform of one real channel, as NumPy's rfft2 and irfft2 define it.
// A real channel's spectrum is symmetric, so only its first width / 2 + 1 columns are kept, and two real rows go
// through one complex transform as its real and imaginary parts. Each of those halves the work.

import { ColumnTransform } from './columns.js'

export type Channel = Float32Array | Float64Array

export class PlaneTransform {
  /** The length of a spectrum: rows of interleaved complex numbers. */
  readonly spectrumLength: number
  private readonly rowLength: number
  private readonly buffers: Float64Array[] = []
  /** The channel transposed, which puts each pair of its rows in one column of complex numbers. */
  private readonly turned: Float64Array
  private readonly evenHeight: number
  private readonly across: ColumnTransform
  private readonly down: ColumnTransform

  constructor(
    readonly height: number,
    readonly width: number,
  ) {
    this.rowLength = 2 * ((width >> 1) + 1)
    this.spectrumLength = height * this.rowLength
    this.evenHeight = height + (height % 2)
    const allocate = (complexCount: number) => {
      const buffer = new Float64Array(2 * complexCount)
      this.buffers.push(buffer)
      return buffer
    }
    this.turned = allocate((width * this.evenHeight) / 2)
    this.across = new ColumnTransform(width, this.evenHeight, allocate)
    this.down = new ColumnTransform(height, this.rowLength, allocate)
  }

  forward(channel: Channel, spectrum: Float64Array): void {
    const { height, width, rowLength, turned, evenHeight } = this
    if (height < evenHeight) turned.fill(0)
    for (let y = 0, at = 0; y < height; y++) {
      for (let to = y; to < turned.length; to += evenHeight) turned[to] = channel[at++]
    }
    this.across.transform(turned)
    // The upper row's spectrum is the symmetric part of the result, and the lower row's is the rest.
    for (let k = 0; 2 * k < rowLength; k++) {
      const bin = k * evenHeight
      const mirror = ((width - k) % width) * evenHeight
      for (let y = 0, at = 2 * k; y < height; y += 2, at += 2 * rowLength) {
        const re = turned[bin + y]
        const im = turned[bin + y + 1]
        const mirrorRe = turned[mirror + y]
        const mirrorIm = turned[mirror + y + 1]
        spectrum[at] = 0.5 * (re + mirrorRe)
        spectrum[at + 1] = 0.5 * (im - mirrorIm)
        if (y + 1 === height) break
        spectrum[at + rowLength] = 0.5 * (im + mirrorIm)
        spectrum[at + rowLength + 1] = 0.5 * (mirrorRe - re)
      }
    }
    this.down.transform(spectrum)
  }

  /** The inverse transform, which overwrites `spectrum`. It is the forward one, read backwards along both axes. */
  inverse(spectrum: Float64Array, channel: Channel, gain = 1): void {
    const { height, width, rowLength, turned, evenHeight } = this
    this.down.transform(spectrum)
    for (let k = 0; 2 * k < rowLength; k++) {
      const bin = k * evenHeight
      const mirror = ((width - k) % width) * evenHeight
      for (let y = 0, at = 2 * k; y < height; y += 2, at += 2 * rowLength) {
        const upperRe = spectrum[at]
        const upperIm = spectrum[at + 1]
        const lowerRe = y + 1 < height ? spectrum[at + rowLength] : 0
        const lowerIm = y + 1 < height ? spectrum[at + rowLength + 1] : 0
        // Writing each bin at its mirror index reverses this axis.
        turned[mirror + y] = upperRe - lowerIm
        turned[mirror + y + 1] = upperIm + lowerRe
        turned[bin + y] = upperRe + lowerIm
        turned[bin + y + 1] = lowerRe - upperIm
      }
    }
    this.across.transform(turned)
    const scale = gain / (height * width)
    for (let y = 0, at = 0; y < height; y++) {
      for (let from = (height - y) % height; from < turned.length; from += evenHeight) {
        channel[at++] = scale * turned[from]
      }
    }
  }

  /** Clears what the last transform left in the working buffers. */
  wipe(): void {
    for (const buffer of this.buffers) buffer.fill(0)
  }
}
