// CKKS encoding of periodic slots. Slots that repeat every n are a polynomial of only 2n terms, so a short input such
// as MNIST's needs a transform a sixteenth the size of the one in node-seal's encoder.

import FFT from 'fft.js'
import { SLOT_GENERATOR } from './galois.js'

/** The 2n coefficients of the polynomial whose value at ζ^(±3ʲ) is slot j, where ζ has order 4n. */
export function interpolate(period: Float64Array): Float64Array {
  const order = 4 * period.length
  const values = new Float64Array(order)
  for (let slot = 0, exponent = 1; slot < period.length; slot++) {
    values[exponent] = values[order - exponent] = period[slot]
    exponent = (exponent * SLOT_GENERATOR) % order
  }
  // The values are real and even, so their spectrum is real: every other number of fft.js's output.
  const spectrum = new Float64Array(2 * order)
  new FFT(order).realTransform(spectrum, values)
  const terms = order / 2
  const coefficients = new Float64Array(terms).map((_, term) => spectrum[2 * term] / terms)
  values.fill(0)
  spectrum.fill(0)
  return coefficients
}
