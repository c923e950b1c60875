// From decrypted slots to what an app may know. The slots go no further than this file.

import {
  type CertificateSettings,
  featureCount,
  forFeature,
  type PhoenixDescription,
  type PlanName,
} from '../../common/models/description.js'
import { probabilitiesOf, readScores, readVerdict } from '../../common/models/verdict.js'
import { certifiedRadius, probabilityAtLeast } from '../../common/statistics.js'
import type { Receipt } from '../answer.js'

export interface PhoenixReceipt extends Receipt {
  plan: PlanName
  /** Round trips to the server: 1 with no refresh. */
  rounds: number
  /** Key bytes uploaded since the model's previous answer: 0 when the server had the keys. */
  keyBytesSent: number
}

/** The noise under which the votes were counted. */
type Guarantee = { alpha: number; samples: number } & (
  | { guarantee: 'l2'; sigma: number }
  | { guarantee: 'l1'; sigma: null; halfWidth: number }
  | {
      guarantee: 'fairness'
      /** By feature; 0 for one that must be equal. */
      sigma: Record<string, number>
      /** Who gets the same decision, in words. Null on an abstention. */
      similar: string | null
    }
)

interface Certification {
  status: 'certified'
  class: number
  label: string
  /** With probability 1 − alpha, the smoothed model gives this class for every input within this distance. */
  radius: number
  /** The largest radius that these votes support. */
  maxRadius: number
  /** A lower bound on the samples that voted for the class. */
  votes: number
}

/** The result of an abstention reveals neither the leading class nor its votes. */
const ABSTENTION = {
  status: 'abstained',
  class: null,
  label: null,
  radius: null,
  maxRadius: null,
  votes: null,
} as const

interface Logits {
  status: 'predicted'
  class: number
  label: string
  /** From before a last Softmax or Sigmoid. */
  scores: number[]
  /** One for each class, if the network ended in one of those. */
  probabilities?: number[]
}

export type Certified = Certification & Guarantee & PhoenixReceipt
export type Abstained = typeof ABSTENTION & Guarantee & PhoenixReceipt
export type Verdict = Certified | Abstained
export type Scores = Logits & PhoenixReceipt

const list = new Intl.ListFormat('en')
/** Rounded down, so that the words never claim more than the certificate. */
const amount = new Intl.NumberFormat('en', {
  maximumSignificantDigits: 3,
  roundingMode: 'trunc',
  useGrouping: false,
})

export function describeSimilar(sigma: Record<string, number>, radius: number): string {
  const entries = Object.entries(sigma)
  const equal = entries.filter(([, scale]) => scale === 0).map(([name]) => name)
  const limits = entries
    .filter(([, scale]) => scale > 0)
    .map(([name, scale]) => `${amount.format(scale * radius)} in ${name}`)
  const conditions = [
    ...(equal.length > 0 ? [`has the same ${list.format(equal)}`] : []),
    ...(limits.length > 0 ? [`differs by less than ${list.format(limits)}`] : []),
  ]
  const together =
    limits.length > 1
      ? ', where the squares of the differences, each as a share of its limit, add up to less than 1'
      : ''
  return `The same decision holds for anyone who ${conditions.join(', and ')}${together}.`
}

function guaranteeOf(
  { noise, alpha, samples }: CertificateSettings,
  { input }: PhoenixDescription,
  radius: number | null,
): Guarantee {
  if (noise.guarantee === 'l2') return { ...noise, alpha, samples }
  if (noise.guarantee === 'l1') return { ...noise, sigma: null, alpha, samples }
  const sigma = Object.fromEntries(
    Array.from({ length: featureCount(input.shape) }, (_, feature) => [
      input.features?.[feature] ?? `feature ${feature}`,
      forFeature(noise.sigma, feature),
    ]),
  )
  return { ...noise, sigma, similar: radius === null ? null : describeSimilar(sigma, radius), alpha, samples }
}

export function readAnswer(
  description: PhoenixDescription,
  slots: Float64Array,
): Logits | ((Certification | typeof ABSTENTION) & Guarantee) {
  const { certificate, labels, link } = description
  if (!certificate) {
    const { class: winner, scores } = readScores(description, slots)
    return {
      status: 'predicted',
      class: winner,
      label: labels[winner],
      scores,
      ...(link && { probabilities: probabilitiesOf(link, scores) }),
    }
  }
  const verdict = readVerdict(description, slots)
  if (!verdict) return { ...ABSTENTION, ...guaranteeOf(certificate, description, null) }
  const { noise, tau, samples, alpha } = certificate
  const radius = certifiedRadius(noise, tau)
  return {
    status: 'certified',
    class: verdict.class,
    label: labels[verdict.class],
    radius,
    maxRadius: certifiedRadius(noise, probabilityAtLeast(verdict.votes, samples, alpha)),
    votes: verdict.votes,
    ...guaranteeOf(certificate, description, radius),
  }
}
