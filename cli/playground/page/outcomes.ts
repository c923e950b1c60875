// Answers and failures, in words for someone who has not read the papers.

import {
  type PhoenixDescription,
  type Prediction,
  type Receipt,
  VeilError,
  type Verdict,
} from 'veil-inference/sdk'
import { messageOf } from '../../../common/errors.js'
import type { Figure, Outcome } from './reports.js'

const twoDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 })
/** Rounded down, so that the page never claims more than the answer. */
const radii = new Intl.NumberFormat('en', { maximumSignificantDigits: 3, roundingMode: 'trunc' })
const shares = new Intl.NumberFormat('en', {
  style: 'percent',
  maximumFractionDigits: 1,
  roundingMode: 'trunc',
})

function costOf({ bytesSent, bytesReceived, seconds }: Receipt): Figure[] {
  const size = (bytes: number) =>
    bytes < 1e6 ? `${twoDigits.format(bytes / 1e3)} kB` : `${twoDigits.format(bytes / 1e6)} MB`
  return [
    ['Sent', size(bytesSent)],
    ['Received', size(bytesReceived)],
    ['Time', seconds < 1 ? `${twoDigits.format(1000 * seconds)} ms` : `${twoDigits.format(seconds)} s`],
  ]
}

export function verdictOutcome(verdict: Verdict, { certificate }: PhoenixDescription): Outcome {
  if (verdict.status === 'abstained') {
    return {
      status: 'abstained',
      headline: 'Not sure',
      explanation:
        `The server read ${verdict.samples} noisy copies of your digit. A certificate needs ` +
        `${certificate?.votesNeeded} of them to agree, and fewer did, so it abstains rather than guess.`,
      figures: costOf(verdict),
    }
  }
  const radius = radii.format(verdict.radius)
  return {
    status: 'certified',
    label: verdict.label,
    headline: 'Certified',
    explanation:
      `The server read ${verdict.samples} noisy copies of your digit, and enough agreed. No change to the picture ` +
      `smaller than the radius alters which digit wins most often. The risk of a false certificate is at most ` +
      `1 in ${Math.floor(1 / verdict.alpha).toLocaleString('en')}.`,
    figures: [['Copies that agree', `at least ${verdict.votes}`], ['Radius', radius], ...costOf(verdict)],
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

export function failureOutcome(error: unknown): Outcome {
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
        'it, and then press Classify.',
    )
  }
  if (error instanceof VeilError && error.code === 'OUT_OF_PLANNED_RANGE') {
    return failure(
      'Out of range',
      'Encrypted arithmetic works only while the scores stay in a range that was planned from real digits. ' +
        'Either this picture drove them outside it, or the server did not compute as agreed. The result was ' +
        'thrown away, so there is no verdict. Try something more like a handwritten digit.',
    )
  }
  return failure('Failed', messageOf(error))
}
