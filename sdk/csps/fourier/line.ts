// The discrete Fourier transform of one line, on fft.js, which takes only powers of two.
// Complex numbers are interleaved: real part, then imaginary part.

import FFT from 'fft.js'

/** An unnormalised forward transform of one length. `output` and `input` must differ. */
export interface LineTransform {
  transform(output: Float64Array, input: Float64Array): void
}

/** Makes the buffers that hold data, so that their owner can wipe them. */
export type Allocate = (complexCount: number) => Float64Array

/** Summing directly costs the square of the length. Past this, Bluestein's two padded transforms cost less. */
const LONGEST_DIRECT_SUM = 45

/** `length` is odd or a power of two, and at least 2. */
export function lineTransform(length: number, allocate: Allocate): LineTransform {
  if (length % 2 === 0) return new FFT(length)
  return length > LONGEST_DIRECT_SUM ? new Bluestein(length, allocate) : new DirectSum(length)
}

/**
 * The transform as a plain sum. Terms j and −j share their cosine and sine, as do results k and −k, which saves three
 * products in four.
 */
class DirectSum implements LineTransform {
  private readonly cosines: Float64Array
  private readonly sines: Float64Array

  constructor(length: number) {
    const pairs = length >> 1
    const angles = Float64Array.from(
      { length: (pairs + 1) * pairs },
      (_, i) => (2 * Math.PI * ((Math.floor(i / pairs) * ((i % pairs) + 1)) % length)) / length,
    )
    this.cosines = angles.map(Math.cos)
    this.sines = angles.map(Math.sin)
  }

  transform(output: Float64Array, input: Float64Array): void {
    const { cosines, sines } = this
    const end = input.length
    for (let at = 0, angle = 0; 2 * at < end; at += 2) {
      let evenRe = input[0]
      let evenIm = input[1]
      let oddRe = 0
      let oddIm = 0
      for (let low = 2, high = end - 2; low < high; low += 2, high -= 2, angle++) {
        evenRe += cosines[angle] * (input[low] + input[high])
        evenIm += cosines[angle] * (input[low + 1] + input[high + 1])
        oddRe += sines[angle] * (input[low] - input[high])
        oddIm += sines[angle] * (input[low + 1] - input[high + 1])
      }
      writePair(output, at, (end - at) % end, evenRe, evenIm, oddRe, oddIm)
    }
  }
}

/**
 * Bluestein's algorithm: jk = (j² + k² − (k − j)²) / 2 turns the transform into a convolution with a chirp, which can
 * be padded to a power of two.
 */
class Bluestein implements LineTransform {
  private readonly fft: FFT
  /** exp(−πi · j² / length). */
  private readonly chirp: Float64Array
  private readonly kernelSpectrum: Float64Array
  private readonly padded: Float64Array
  private readonly spectrum: Float64Array

  constructor(length: number, allocate: Allocate) {
    const size = 2 ** Math.ceil(Math.log2(2 * length - 1))
    this.fft = new FFT(size)
    this.chirp = new Float64Array(2 * length)
    const kernel = new Float64Array(2 * size)
    for (let j = 0; j < length; j++) {
      const angle = (Math.PI * ((j * j) % (2 * length))) / length
      const [cosine, sine] = [Math.cos(angle), Math.sin(angle)]
      this.chirp.set([cosine, -sine], 2 * j)
      kernel.set([cosine, sine], 2 * j)
      kernel.set([cosine, sine], 2 * ((size - j) % size))
    }
    this.kernelSpectrum = new Float64Array(2 * size)
    this.fft.transform(this.kernelSpectrum, kernel)
    this.padded = allocate(size)
    this.spectrum = allocate(size)
  }

  transform(output: Float64Array, input: Float64Array): void {
    const { fft, chirp, padded, spectrum } = this
    multiply(padded.fill(0), input, chirp)
    fft.transform(spectrum, padded)
    multiply(spectrum, spectrum, this.kernelSpectrum)
    fft.inverseTransform(padded, spectrum)
    multiply(output, padded, chirp)
  }
}

/** Multiplies complex numbers elementwise, for the length of `right`. `product` may be either operand. */
export function multiply(product: Float64Array, left: Float64Array, right: Float64Array): void {
  for (let i = 0; i < right.length; i += 2) {
    const re = left[i] * right[i] - left[i + 1] * right[i + 1]
    product[i + 1] = left[i] * right[i + 1] + left[i + 1] * right[i]
    product[i] = re
  }
}

/** Writes even − i · odd at `at`, and even + i · odd at `mirror`. */
export function writePair(
  grid: Float64Array,
  at: number,
  mirror: number,
  evenRe: number,
  evenIm: number,
  oddRe: number,
  oddIm: number,
): void {
  grid[at] = evenRe + oddIm
  grid[at + 1] = evenIm - oddRe
  grid[mirror] = evenRe - oddIm
  grid[mirror + 1] = evenIm + oddRe
}
