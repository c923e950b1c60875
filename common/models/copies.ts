// The input of a certificate whose noise the client draws. It is the encoded noisy copies end to end: first the samples
// that vote, then those that preselect the class.

import { VeilError } from '../errors.js'
import { encodedWidth, encodeRow } from './columns.js'
import type { InputDescription, PhoenixDescription } from './description.js'
import { faultCount } from './input.js'

type Terms = Pick<PhoenixDescription, 'input' | 'certificate'>

/** How many rows of the network's input one prediction sends. */
export function copyCount({ certificate }: Pick<Terms, 'certificate'>): number {
  return certificate?.drawnByClient ? certificate.samples + certificate.preselectSamples : 1
}

/** How many values one prediction encrypts. */
export function sentWidth(terms: Terms): number {
  return copyCount(terms) * encodedWidth(terms.input)
}

/**
 * Encodes the copies end to end. Throws if any is out of range, since clipping it or drawing it again would bias the
 * statistical test.
 */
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
