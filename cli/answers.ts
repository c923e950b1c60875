// Formats an answer and its cost for the terminal.

import { formatRadius } from '../compiler/summary/numbers.js'
import type { PhoenixAnswer, Prediction } from '../sdk/index.js'
import { formatBytes, formatNumber } from './terminal.js'

export type Answer = PhoenixAnswer | Prediction

/** The most scores to print, since more would bury the answer. `--json` has them all. */
const MOST_SCORES = 20

export const NORMS = { l2: 'ℓ₂', l1: 'ℓ₁' }

export function describeAnswer(answer: Answer): string {
  if (answer.status === 'abstained')
    return `abstained: ${'votes' in answer ? 'no class has enough votes for a certificate' : 'the top two classes are too close to tell apart'}`
  if ('values' in answer) return `predicted ${answer.values.join(' ')}`
  if ('labels' in answer) {
    const { labels, scores, probabilities } = answer
    const figures = `${probabilities ? 'probabilities' : 'scores'} ${(probabilities ?? scores).map(formatNumber).join(' ')}`
    return `predicted ${labels.join(', ') || 'no tag'}; ${figures}`
  }
  if (answer.status === 'predicted') {
    const probabilities = 'probabilities' in answer && answer.probabilities
    return [
      `predicted ${answer.label}`,
      ...(probabilities ? [`probability ${formatNumber(probabilities[answer.class])}`] : []),
      ...('scores' in answer && answer.scores.length <= MOST_SCORES
        ? [`scores ${answer.scores.map(formatNumber).join(' ')}`]
        : []),
    ].join(', ')
  }
  const votes = `${answer.votes} of ${answer.samples} votes`
  if (answer.guarantee === 'fairness') return `certified ${answer.label}, ${votes}. ${answer.similar}`
  return `certified ${answer.label} within ${NORMS[answer.guarantee]} distance ${formatRadius(answer.radius)}, ${votes}`
}

export function describeCost(answer: Answer): string {
  const { bytesSent, bytesReceived, seconds } = answer
  const cost = `${formatBytes(bytesSent)} up, ${formatBytes(bytesReceived)} down, ${Number(seconds.toPrecision(2))} s`
  return 'plan' in answer ? `${answer.plan} plan, ${cost}` : cost
}
