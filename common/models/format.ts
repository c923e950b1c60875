// Which format a Phoenix description needs, and whether it fits in a message.

import { encodedWidth } from './columns.js'
import {
  type InputDescription,
  MAX_CLASSES,
  MAX_SLOTS,
  MAX_UPLOAD_CIPHERTEXTS,
  type PhoenixDescription,
  type Protocol,
} from './description.js'
import { imageShapeOf, pixelRangeOf } from './pixels.js'
import { toIndexRuns, toValueRuns } from './runs.js'

/** Three quarters of a message, which leaves room for labels and names. */
export const MAX_LONG_LIST_BYTES = 3 * 2 ** 18
/** The most that protobuf takes for a count or an index under 2²⁰, and for a double. */
const [INDEX_BYTES, VALUE_BYTES] = [3, 8]
/** The most that protobuf takes for one step of an ending, with its name and three constants. */
const STEP_BYTES = 45

type Terms = Protocol &
  Pick<PhoenixDescription, 'input' | 'bulk' | 'certificate' | 'ending' | 'multiLabel' | 'revealsClass'>

/** Whether the list is long enough to travel run-length encoded. */
export function isLong(list: readonly number[]): boolean {
  return list.length > MAX_SLOTS
}

const protocolsOf = (terms: Terms): Protocol[] => (terms.bulk ? [terms, terms.bulk] : [terms])

/**
 * Whether a client of format 2 would misread this input. Such a client knows neither `isExact` nor `transforms`, and
 * takes the ends of the range for black and white.
 */
function hasNewInputRules(input: InputDescription): boolean {
  const { columns = [], pixels, min, max } = input
  if (columns.some(({ isExact, transforms }) => isExact || transforms?.length)) return true
  if (!pixels) return false
  const range = pixelRangeOf(input)
  return range ? [range.black, range.white].join() !== [min, max].join() : imageShapeOf(input) !== undefined
}

/**
 * The format that the compiler writes: the oldest that no client can misread. A category named "None" needs format 3,
 * since a client of format 2 takes a missing cell for it.
 */
export function formatFor(terms: Terms): 2 | 3 {
  return terms.input.columns?.some(({ categories }) => categories.includes('None'))
    ? 3
    : formatNeededBy(terms)
}

/** The least format that can hold the description. */
export function formatNeededBy(terms: Terms): 2 | 3 {
  const isLarge = ({ upload, packing, result }: Protocol): boolean =>
    upload.ciphertexts > (upload.rows > 1 ? MAX_UPLOAD_CIPHERTEXTS : 1) ||
    isLong(packing.slotFeatures) ||
    (result.ciphertexts ?? 1) > 1 ||
    result.slots.length > MAX_CLASSES
  const needs3 =
    encodedWidth(terms.input) > MAX_SLOTS ||
    hasNewInputRules(terms.input) ||
    terms.input.encoder ||
    protocolsOf(terms).some((each) => isLarge(each) || each.refreshCuts) ||
    terms.certificate?.violation ||
    terms.certificate?.drawnByClient ||
    terms.ending ||
    terms.multiLabel ||
    terms.revealsClass
  return needs3 ? 3 : 2
}

/** An upper bound on the bytes of the lists that only format 3 may have so long. */
export function longListBytes(terms: Terms): number {
  const protocols = protocolsOf(terms)
  const { min, max } = terms.input
  const values = [min, max, ...protocols.flatMap(({ packing }) => [packing.offset, packing.gain])]
  const indices = protocols.map(({ packing }) => packing.slotFeatures)
  const { gain = [], offset = [], formula = [], outputs = [] } = terms.ending ?? {}
  return [
    (gain.length + offset.length) * VALUE_BYTES + formula.length * STEP_BYTES + outputs.length * INDEX_BYTES,
    ...values.filter(isLong).map((list) => toValueRuns(list).counts.length * (INDEX_BYTES + VALUE_BYTES)),
    ...indices.filter(isLong).map((list) => toIndexRuns(list).counts.length * 3 * INDEX_BYTES),
    ...protocols.map(({ result }) => result.slots.length * INDEX_BYTES),
  ].reduce((sum, bytes) => sum + bytes)
}
