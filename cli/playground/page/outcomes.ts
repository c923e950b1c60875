// Answers and failures, in words for someone who has not read the papers.

import {
  type PhoenixDescription,
  type Prediction,
  type Receipt,
  type Scores,
  VeilError,
  type Verdict,
} from 'veil-inference/sdk'
import { messageOf } from '../../../common/errors.js'
import { inputBytes, planCost } from '../../../common/models/traffic.js'
import type { Figure, Outcome, Subject } from './reports.js'

const twoDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 })
const threeDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 })
/** Rounded down, so that the page never claims more than the answer. */
const radii = new Intl.NumberFormat('en', { maximumSignificantDigits: 3, roundingMode: 'trunc' })
const shares = new Intl.NumberFormat('en', {
  style: 'percent',
  maximumFractionDigits: 1,
  roundingMode: 'trunc',
})

function size(bytes: number): string {
  const [unit, name] = bytes < 1e3 ? [1, 'B'] : bytes < 1e6 ? [1e3, 'kB'] : [1e6, 'MB']
  return `${threeDigits.format(bytes / unit)} ${name}`
}

function costOf({ bytesSent, bytesReceived, seconds }: Receipt, parts: readonly Figure[] = []): Figure[] {
  return [
    ['Sent', size(bytesSent)],
    ...parts,
    ['Received', size(bytesReceived)],
    ['Time', seconds < 1 ? `${twoDigits.format(1000 * seconds)} ms` : `${twoDigits.format(seconds)} s`],
  ]
}

/** The parts add up to all that was sent for this answer, with any keys that went up since the last one. */
function encryptedCostOf(
  answer: Scores | Verdict,
  description: PhoenixDescription,
  subject: Subject,
): Figure[] {
  const { bytesSent, keyBytesSent } = answer
  const [input, planned] = [inputBytes(description), planCost(description).bytesSent]
  const refreshes = description.refreshes.flat().length
  const parts: Figure[] = [
    [`your ${subject}`, size(input), 'part'],
    ...(refreshes > 0 ? [[`${refreshes} refreshes`, size(planned - input), 'part'] as const] : []),
    [bytesSent - planned < input ? 'headers' : 'headers and retries', size(bytesSent - planned), 'part'],
    ['public keys', keyBytesSent > 0 ? size(keyBytesSent) : 'sent earlier', 'part'],
  ]
  return costOf({ ...answer, bytesSent: bytesSent + keyBytesSent }, parts)
}

export function verdictOutcome(verdict: Verdict, description: PhoenixDescription): Outcome {
  const cost = encryptedCostOf(verdict, description, 'digit')
  const vote = `${verdict.samples} noisy copies of your digit voted, still encrypted`
  if (verdict.status === 'abstained') {
    return {
      status: 'abstained',
      headline: 'Not sure',
      explanation:
        `${vote}. A certificate needs ${description.certificate?.votesNeeded} of them to agree, and fewer did, so ` +
        'the model abstains rather than guess.',
      figures: cost,
    }
  }
  const radius = radii.format(verdict.radius)
  return {
    status: 'certified',
    label: verdict.label,
    headline: 'Certified',
    explanation:
      `${vote}, and enough agreed. No change to the picture ` +
      `smaller than the radius alters which digit wins most often. The risk of a false certificate is at most ` +
      `1 in ${Math.floor(1 / verdict.alpha).toLocaleString('en')}.`,
    figures: [['Copies that agree', `at least ${verdict.votes}`], ['Radius', radius], ...cost],
  }
}

export function predictionOutcome(prediction: Prediction): Outcome {
  return {
    status: 'predicted',
    label: prediction.label,
    headline: 'Predicted',
    explanation: 'A best guess, with no certificate.',
    figures: [
      ['Confidence', shares.format(prediction.probabilities[prediction.class])],
      ...costOf(prediction),
    ],
  }
}

export function intentOutcome(answer: Scores, description: PhoenixDescription): Outcome {
  const { label, probabilities, truncated } = answer
  const confidence: Figure[] = probabilities
    ? [['Confidence', shares.format(probabilities[answer.class])]]
    : []
  return {
    status: 'predicted',
    label: label.replaceAll('_', ' '),
    headline: 'Intent',
    explanation:
      `The likeliest of ${description.labels.length} intents, with no certificate.` +
      (truncated ? ' The message is longer than the encoder takes, so its end was left out.' : ''),
    figures: [...confidence, ...encryptedCostOf(answer, description, 'message')],
  }
}

export function noEncoderOutcome(reason: string): Outcome {
  return {
    status: 'withheld',
    headline: 'No encoder',
    explanation: `Your message was not sent. Digits need no encoder, and still work. ${reason}`,
    figures: [],
  }
}

export const WITHHELD: Outcome = {
  status: 'withheld',
  headline: 'Not sent',
  explanation:
    'This binding would show your digit to the server, so the page sends it only to a server that the playground ' +
    'started itself. Leave out --server to try it.',
  figures: [],
}

export function isUnreachable(error: unknown): boolean {
  return error instanceof VeilError && error.code === 'UNAVAILABLE'
}

export function failureOutcome(error: unknown, subject: Subject): Outcome {
  const failure = (headline: string, explanation: string): Outcome => ({
    status: 'error',
    headline,
    explanation,
    figures: [],
  })
  if (isUnreachable(error)) {
    return failure(
      'No server',
      'The server has stopped, or cannot be reached. Start veil playground again, or the server that you gave ' +
        `it, and then send your ${subject} again.`,
    )
  }
  if (subject === 'digit' && error instanceof VeilError && error.code === 'OUT_OF_PLANNED_RANGE') {
    return failure(
      'Out of range',
      'Encrypted arithmetic works only while the scores stay in a range that was planned from real digits. ' +
        'Either this picture drove them outside it, or the server did not compute as agreed. The result was ' +
        'thrown away, so there is no verdict. Try something more like a handwritten digit.',
    )
  }
  return failure('Failed', messageOf(error))
}
