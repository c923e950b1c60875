// The input of a certificate whose noise the client draws: the encodings of its noisy copies, end to end, with the
// voters first and then preselection's.

import { VeilError } from '../errors.js'
import { encodedWidth, encodeRow } from './columns.js'
import type { InputDescription, PhoenixDescription } from './description.js'
import { faultCount } from './input.js'

type Terms = Pick<PhoenixDescription, 'input' | 'certificate'>

/** How many rows of the network's input one prediction sends. */
export function copyCount({ certificate }: Pick<Terms, 'certificate'>): number {
  return certificate?.drawnByClient ? certificate.samples + certificate.preselectSamples : 1
}

/** The values that the packing lays out. */
export function sentWidth(terms: Terms): number {
  return copyCount(terms) * encodedWidth(terms.input)
}

/** One copy out of range fails them all. Clipped or drawn again, it would not be the sample that the test counts on. */
export function joinCopies(input: InputDescription, copies: readonly Float32Array[]): Float32Array {
  const width = encodedWidth(input)
  const joined = new Float32Array(copies.length * width)
  let faults = 0
  for (const [at, copy] of copies.entries()) {
    faults += faultCount(input, copy)
    joined.set(encodeRow(input, copy), at * width)
  }
  if (faults === 0) return joined
  throw new VeilError(
    'OUT_OF_PLANNED_RANGE',
    "There is no verdict: the encoder's output for a noisy copy left the range that the model was compiled for. The " +
      'input may be unlike the calibration data.',
  )
}
