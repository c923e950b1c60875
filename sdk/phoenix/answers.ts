// Turns decrypted slots into the answers that an app sees. The slots themselves are wiped here.

import type { VeilError } from '../../common/errors.js'
import {
  type CertificateSettings,
  isRegression,
  type PhoenixDescription,
  type PlanName,
} from '../../common/models/description.js'
import { orOutOfRange } from '../../common/models/guard.js'
import { resultRows } from '../../common/models/packing.js'
import { probabilitiesOf, readClass, readScores, readVerdict, tagsOf } from '../../common/models/verdict.js'
import { certifiedRadius, probabilityFor } from '../../common/statistics.js'
import type { Receipt } from '../receipt.js'
import { type Similarity, similarityOf } from './similar.js'

export interface PhoenixReceipt extends Receipt {
  plan: PlanName
  /** Round trips to the server: 1 with no refresh. */
  rounds: number
  /** Key bytes uploaded since the model's previous answer: 0 when the server had the keys. */
  keyBytesSent: number
  /** For a text: whether it had more tokens than the encoder takes, so that its end was cut off. */
  truncated?: boolean
}

/** The noise under which the votes were counted. */
type Guarantee = { alpha: number; samples: number } & (
  | { guarantee: 'l2'; sigma: number }
  | { guarantee: 'l1'; sigma: null; halfWidth: number }
  | ({ guarantee: 'fairness' } & Similarity)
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
  /**
   * The logits, from before a final softmax or sigmoid. If the model ends in another step, such as a calibration, they
   * are that step's results.
   */
  scores: number[]
  /** One for each class, if the model gives probabilities. */
  probabilities?: number[]
}

interface Tagging extends Pick<Logits, 'status' | 'scores' | 'probabilities'> {
  class: null
  label: null
  /** The tags that apply, which may be none. Every tag has a score, whether it applies or not. */
  labels: string[]
}

interface Estimates {
  status: 'predicted'
  class: null
  label: null
  /** One for each of the regression's targets. */
  values: number[]
}

/** The answer of a model that reveals only its class. It abstains if the top scores are too close to tell apart. */
type TopClass =
  Pick<Logits, 'status' | 'class' | 'label'> | Pick<typeof ABSTENTION, 'status' | 'class' | 'label'>

type Reading = TopClass | Logits | Tagging | Estimates | ((Certification | typeof ABSTENTION) & Guarantee)

export type Certified = Certification & Guarantee & PhoenixReceipt
export type Abstained = typeof ABSTENTION & Guarantee & PhoenixReceipt
export type Verdict = Certified | Abstained
export type Scores = Logits & PhoenixReceipt
export type Tags = Tagging & PhoenixReceipt
export type Values = Estimates & PhoenixReceipt
export type Decision = TopClass & PhoenixReceipt
export type PhoenixAnswer = Scores | Verdict | Tags | Values | Decision

function guaranteeOf(
  { noise, alpha, samples }: CertificateSettings,
  { input }: PhoenixDescription,
  radius: number | null,
): Guarantee {
  if (noise.guarantee === 'l2') return { ...noise, alpha, samples }
  if (noise.guarantee === 'l1') return { ...noise, sigma: null, alpha, samples }
  return { ...noise, ...similarityOf(input, noise.sigma, radius), alpha, samples }
}

/** The first `count` rows of a result, each with its answer or its own error. */
export function readAnswers(
  description: PhoenixDescription,
  slots: Float64Array,
  count: number,
): (Reading | VeilError)[] {
  const rows = resultRows(description.upload.rows, slots, count)
  try {
    return rows.map((row) => orOutOfRange(() => readAnswer(description, row)))
  } finally {
    for (const each of [slots, ...rows]) each.fill(0)
  }
}

function readAnswer(description: PhoenixDescription, slots: Float64Array): Reading {
  const { certificate, labels, link, multiLabel, revealsClass } = description
  if (revealsClass) {
    const winner = readClass(description, slots)
    return winner === undefined
      ? { status: 'abstained', class: null, label: null }
      : { status: 'predicted', class: winner, label: labels[winner] }
  }
  if (!certificate) {
    const { class: winner, scores } = readScores(description, slots)
    if (isRegression(description)) return { status: 'predicted', class: null, label: null, values: scores }
    const figures = { scores, ...(link && { probabilities: probabilitiesOf(link, scores) }) }
    if (!multiLabel) return { status: 'predicted', class: winner, label: labels[winner], ...figures }
    const tags = tagsOf(link, scores).map((tag) => labels[tag])
    return { status: 'predicted', class: null, label: null, labels: tags, ...figures }
  }
  const verdict = readVerdict(description, slots)
  if (!verdict) return { ...ABSTENTION, ...guaranteeOf(certificate, description, null) }
  const { noise, tau } = certificate
  const radius = certifiedRadius(noise, tau)
  return {
    status: 'certified',
    class: verdict.class,
    label: labels[verdict.class],
    radius,
    maxRadius: certifiedRadius(noise, probabilityFor(certificate, verdict.votes)),
    votes: verdict.votes,
    ...guaranteeOf(certificate, description, radius),
  }
}
