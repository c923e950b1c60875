// Phoenix without a circuit. The parameters are the smallest of 128 bits, so the SDK's checks stay as they are. The
// result is (m, 0), which decrypts to m under any key: the answer is dictated, and nothing is computed.

import { packRows } from '../common/ckks/residues.js'
import {
  type CertificateSettings,
  isRegression,
  type PhoenixDescription,
  PLAN_NAMES,
  parseDescription,
} from '../common/models/description.js'
import { certifiedRadius, votesNeeded } from '../common/statistics.js'
import { encodePeriod } from '../engine/evaluators/reference/encoder.js'
import { Ntt } from '../engine/evaluators/reference/ntt.js'
import type { Step } from './model.js'
import { type PhoenixSpec, termsOf } from './specs.js'

const RING_DEGREE = 2 ** 13
const SLOTS = RING_DEGREE / 2
const [SPECIAL_PRIME, ...PRIMES] = [1073692673, 1073643521, 1073479681]
const SCALE = 2 ** 30
/** At that scale, a double still holds it to a thousandth. */
export const MAX_SCORE = 1e8
/** Makes a label's probability nearly 1. */
const WINNING_SCORE = 10
const DEFAULT_CERTIFICATE = {
  noise: { guarantee: 'l2', sigma: 0.5 },
  tau: 0.76,
  alpha: 0.001,
  samples: 128,
  preselectSamples: 32,
  argmax: 'minimax',
} as const

function certificateOf(spec: PhoenixSpec): CertificateSettings {
  const settings = { ...DEFAULT_CERTIFICATE, ...spec.certificate }
  const { noise, tau, alpha, samples } = settings
  return { ...settings, votesNeeded: votesNeeded(samples, tau, alpha), radius: certifiedRadius(noise, tau) }
}

/** One description for each plan, since an app may ask for a plan by name. */
export function describePhoenix(spec: PhoenixSpec): PhoenixDescription[] {
  const { reveal = 'verdict', link, labels } = spec
  const revealed =
    reveal === 'verdict'
      ? { certificate: certificateOf(spec) }
      : { link, ...(reveal === 'values' && { labels: [] }), ...(reveal === 'tags' && { multiLabel: true }) }
  // Nothing uses the key. It is asked for so that an app meets key making and upload.
  const keys = [{ kind: 'relinearization', primes: PRIMES.length }]
  const shared = {
    ...termsOf(spec),
    ...revealed,
    plans: PLAN_NAMES,
    encryption: { ringDegree: RING_DEGREE, primes: PRIMES, specialPrime: SPECIAL_PRIME, keys },
    upload: { primes: PRIMES.length, period: SLOTS },
    refreshes: [],
    packing: { version: 1, slotFeatures: [0], offset: [0], gain: [0], scale: SCALE },
    result: { version: 1, primes: PRIMES.length, scale: SCALE, slots: [...labels.keys()], limit: MAX_SCORE },
  }
  return PLAN_NAMES.map(
    (plan) =>
      parseDescription({ ...shared, plan, formatVersion: reveal === 'tags' ? 3 : 2 }) as PhoenixDescription,
  )
}

/** What the real circuit would leave in the slots. */
function slotsOf(description: PhoenixDescription, step: Step): Float64Array {
  const { certificate } = description
  const slots = new Float64Array(SLOTS)
  if (step.kind === 'scores') slots.set(step.scores)
  if (step.kind === 'out of range') slots[SLOTS - 1] = 2 * MAX_SCORE
  if (step.kind === 'class' && !isRegression(description)) {
    if (description.multiLabel) slots.fill(-WINNING_SCORE, 0, description.labels.length)
    slots[step.class] = certificate
      ? (step.votes ?? certificate.samples) - certificate.votesNeeded + 1
      : WINNING_SCORE
  }
  return slots
}

const transforms = PRIMES.map((prime) => new Ntt(RING_DEGREE, prime))

export function resultOf(description: PhoenixDescription, step: Step): Uint8Array {
  const polynomial = PRIMES.length * RING_DEGREE
  const residues = new Uint32Array(2 * polynomial)
  const scaled = slotsOf(description, step).map((slot) => slot * SCALE)
  encodePeriod(scaled, transforms, residues.subarray(0, polynomial))
  return packRows(residues, RING_DEGREE, [...PRIMES, ...PRIMES])
}
