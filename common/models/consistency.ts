// The checks of a description that its schema cannot express: that its parts fit each other, and that its claims follow
// from its settings. The SDK runs them on what a server sends, and the server on each model that it loads.

import { type KeySpec, keyFault, keyName } from '../ckks/keys.js'
import { assertSecure, bitLength, type CkksParameters, slotCount } from '../ckks/parameters.js'
import { keySetBytes } from '../ckks/sizes.js'
import { shapeFaults } from '../csps/frames.js'
import { type ErrorCode, VeilError } from '../errors.js'
import { certifiedRadius, votesNeededFor } from '../statistics.js'
import { encodedWidth, hasCategories } from './columns.js'
import { sentWidth } from './copies.js'
import {
  type CertificateSettings,
  featureCount,
  forFeature,
  hidesScores,
  type InputDescription,
  inBulk,
  isRegression,
  MAX_FEATURES,
  MAX_INPUT_VALUES,
  MAX_REFRESHES,
  MAX_RESULT_VALUES,
  type ModelDescription,
  type PhoenixDescription,
  type RefreshCut,
} from './description.js'
import { endingFaults, outputCount } from './ending.js'
import { formatNeededBy, longListBytes, MAX_LONG_LIST_BYTES } from './format.js'
import { REFRESH_PRIMES } from './traffic.js'

/** Bounds the disk and time that a server can make a client spend. Twenty full keys at ring degree 2¹⁵ fit. */
const MAX_KEY_SET_BYTES = 2 * 2 ** 30
/** Libraries differ in the last digits of Φ⁻¹. */
const RADIUS_TOLERANCE = 1e-9

/** The shortest period of slots that can travel, since a packed row must fill whole 32-bit words. */
export const LEAST_PERIOD = 16

type Faults = Generator<string>

function* perFeatureFaults(lists: Record<string, readonly number[]>, features: number): Faults {
  for (const [name, { length }] of Object.entries(lists)) {
    if (length !== 1 && length !== features) yield `${name} has ${length} values for ${features} features`
  }
}

function* inputFaults({ shape, min, max, features, columns, pixels }: InputDescription): Faults {
  const count = featureCount(shape)
  if (count > MAX_FEATURES) yield `its input has ${count} features, and the limit is ${MAX_FEATURES}`
  yield* perFeatureFaults({ 'input.min': min, 'input.max': max }, count)
  if (features && (features.length !== count || new Set(features).size !== count)) {
    yield `its ${count} features do not have one name each`
  }
  if (columns && columns.length !== count) yield `it has ${columns.length} columns for ${count} features`
  const channels = pixels?.black.length ?? 0
  if (pixels && (pixels.white.length !== channels || (channels > 0 && count % channels)))
    yield 'its values of black and white do not fit its channels'
  if (columns?.some(({ isText, transforms }) => isText && transforms?.length))
    yield 'it transforms a column of text'
}

function* certificateFaults(
  certificate: CertificateSettings,
  { shape, columns = [], encoder }: InputDescription,
): Faults {
  const { noise, samples, tau, alpha, drawnByClient } = certificate
  if (encoder && !drawnByClient) yield "it claims a radius around its encoder's output"
  if (drawnByClient && (!encoder || encoder.kind === 'text' || noise.guarantee === 'fairness'))
    yield 'its client would draw the noise, which takes an encoder of pixels or values, and one size of noise'
  const sigma = noise.guarantee === 'fairness' ? noise.sigma : [1]
  yield* perFeatureFaults({ sigma }, featureCount(shape))
  // Noise never reaches an indicator, so no radius covers a change of category.
  if (columns.some((column, feature) => hasCategories(column) && forFeature(sigma, feature) > 0))
    yield 'it claims a radius in a column of categories'
  if (columns.some(({ transforms }, feature) => transforms?.length && forFeature(sigma, feature) > 0))
    yield 'it claims a radius in a column that the client transforms, where noise does not reach'
  const needed = votesNeededFor(certificate)
  if (needed > samples) yield `${samples} samples can never certify at τ ${tau} and α ${alpha}`
  if (certificate.votesNeeded !== needed) {
    yield `it certifies at ${certificate.votesNeeded} votes, where its settings need ${needed}`
  }
  const radius = certifiedRadius(noise, tau)
  if (!(Math.abs(certificate.radius / radius - 1) <= RADIUS_TOLERANCE)) {
    yield `it claims radius ${certificate.radius}, where its settings give ${radius}`
  }
}

export function* keySetFaults(parameters: CkksParameters, keys: readonly KeySpec[]): Faults {
  for (const key of keys) {
    const fault = keyFault(parameters, key)
    if (fault) return yield fault
  }
  if (new Set(keys.map(keyName)).size !== keys.length) yield 'a key is listed twice'
  const bytes = keySetBytes(parameters, keys)
  if (bytes > MAX_KEY_SET_BYTES) yield `its keys take ${bytes} bytes, and the limit is ${MAX_KEY_SET_BYTES}`
}

function* protocolFaults(description: PhoenixDescription): Faults {
  const { plan, encryption, upload, refreshCuts, packing } = description
  const slots = slotCount(encryption)
  const { length: primes } = encryption.primes
  const refreshes = description.refreshes.flat()

  if (upload.primes > primes) yield `its input has ${upload.primes} primes of ${primes}`
  const packed = packing.slotFeatures.length / upload.ciphertexts
  if (
    upload.period < LEAST_PERIOD ||
    slots % upload.period ||
    packed % 1 ||
    upload.period % (packed * upload.rows)
  ) {
    yield `its upload's period of ${upload.period} does not fit its packing and its ${slots} slots`
  }
  // A caller that picks any plan but `light` relies on never being asked to decrypt and encrypt again.
  if (refreshes.length > 0 && plan !== 'light') yield `its ${plan} plan asks for refreshes`
  if (refreshes.length > MAX_REFRESHES) {
    yield `it asks for ${refreshes.length} refreshes, and the limit is ${MAX_REFRESHES}`
  }
  if (refreshes.some((lifted) => lifted < REFRESH_PRIMES || lifted > primes)) {
    yield `a refresh is not to between ${REFRESH_PRIMES} and ${primes} primes`
  }
  if (refreshCuts && refreshCuts.length !== refreshes.length)
    yield `it has ${refreshCuts.length} cuts for ${refreshes.length} refreshes`
  const fits = ({ maskedPeriod, period }: RefreshCut): boolean =>
    maskedPeriod >= LEAST_PERIOD && period >= 2 * LEAST_PERIOD && !(period % maskedPeriod || slots % period)
  if (refreshCuts?.every(fits) === false) yield `a refresh's periods do not fit its ${slots} slots`
}

function* outputFaults(description: PhoenixDescription): Faults {
  const { result, certificate, revealsClass, labels, ending, link, multiLabel } = description
  const givesScores = !hidesScores(description)
  if (certificate && revealsClass) yield 'it reveals only its class, and also has a certificate'
  if (!givesScores && (ending || multiLabel)) yield 'it has a verdict, and also an ending or tags'
  if (ending) yield* endingFaults(ending, result.slots.length)
  const outputs = outputCount(ending, result.slots.length)
  const isOneLogit = givesScores && !multiLabel && outputs === 1 && labels.length === 2
  const isValues = givesScores && !multiLabel && isRegression(description) && outputs <= MAX_RESULT_VALUES
  if (labels.length === 1 || (outputs !== labels.length && !isOneLogit && !isValues))
    yield `its result has ${outputs} ${ending ? 'outputs' : 'slots'} for ${labels.length} labels`
  if (multiLabel && (link === 'softmax' || link === 'one-vs-rest')) yield 'its tags share one probability'
}

function* phoenixFaults(description: PhoenixDescription): Faults {
  const { encryption, upload, packing, result, certificate, input } = description
  const features = encodedWidth(input)
  const slots = slotCount(encryption)
  const primes = encryption.primes.length

  const sent = sentWidth(description)
  if (sent > MAX_INPUT_VALUES)
    yield `its encoded input has ${sent} values, and the limit is ${MAX_INPUT_VALUES}`
  yield* keySetFaults(encryption, encryption.keys)
  yield* protocolFaults(description)

  if (packing.slotFeatures.some((feature) => feature >= sent)) yield 'it packs a feature that it lacks'
  yield* perFeatureFaults({ 'packing.offset': packing.offset, 'packing.gain': packing.gain }, features)

  if (result.primes > primes) yield `its result has ${result.primes} primes of ${primes}`
  const { period = slots } = result
  if (period < LEAST_PERIOD || slots % period)
    yield `its result's period of ${period} does not fit its ${slots} slots`
  for (const [name, scale, count] of [
    ['input', packing.scale, description.upload.primes],
    ['result', result.scale, result.primes],
  ] as const) {
    const bits = encryption.primes.slice(0, count).reduce((sum, prime) => sum + bitLength(prime), 0)
    // Encoding spreads a lone value over all coefficients, so a scale may pass the modulus by a factor of `slots`.
    if (scale < 1 || scale >= slots * 2 ** bits)
      yield `its ${name}'s scale does not fit a ${bits}-bit modulus`
  }
  const rowSlots = (((result.ciphertexts ?? 1) - (result.guard ? 1 : 0)) * slots) / upload.rows
  if (result.guard && period % (result.guard.period * upload.rows))
    yield `its guard's period of ${result.guard.period} does not fit its result's`
  if (result.slots.some((slot) => slot >= rowSlots) || new Set(result.slots).size !== result.slots.length) {
    yield `its result is not in distinct slots under ${rowSlots}`
  }
  yield* outputFaults(description)
  if (certificate) yield* certificateFaults(certificate, input)
}

function* faultsOf(description: ModelDescription): Faults {
  yield* inputFaults(description.input)
  if (description.scheme === 'csps') return yield* shapeFaults(description)
  for (const each of callsOf(description)) yield* phoenixFaults(each)
  if (description.formatVersion < 3 && formatNeededBy(description) === 3)
    yield `it has format ${description.formatVersion}, and uses what only format 3 has`
  const bytes = longListBytes(description)
  if (bytes > MAX_LONG_LIST_BYTES) {
    yield `its ranges, packing and result take up to ${bytes} bytes to describe, and the limit is ${MAX_LONG_LIST_BYTES}. ` +
      'Give a large input one range for each channel'
  }
}

function callsOf(description: PhoenixDescription): PhoenixDescription[] {
  const bulk = inBulk(description)
  return bulk ? [description, bulk] : [description]
}

/** Throws INSECURE_PARAMETERS for weak encryption, and `code` for any other fault. */
export function assertUsable(description: ModelDescription, code: ErrorCode): void {
  if (description.scheme === 'phoenix') for (const each of callsOf(description)) assertSecure(each.encryption)
  const [fault] = faultsOf(description)
  if (fault) throw new VeilError(code, `Model ${description.name} is refused: ${fault}.`)
}
