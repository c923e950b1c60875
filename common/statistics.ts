// The statistics of randomized smoothing (Cohen, Rosenfeld and Kolter, ICML 2019), as Phoenix uses them.

import betaQuantile from '@stdlib/stats-base-dists-beta-quantile'
import binomialCdf from '@stdlib/stats-base-dists-binomial-cdf'
import normalQuantile from '@stdlib/stats-base-dists-normal-quantile'
import type { CertificateSettings, Noise } from './models/description.js'

/** The least k with P(Binomial(samples, τ) ≥ k) ≤ α. It is samples + 1 when no count can certify. */
export function votesNeeded(samples: number, tau: number, alpha: number): number {
  let low = 1
  let high = samples + 1
  while (low < high) {
    const middle = (low + high) >> 1
    // Counting the misses keeps the tail's precision, which 1 − cdf would lose.
    if (binomialCdf(samples - middle, samples, 1 - tau) <= alpha) high = middle
    else low = middle + 1
  }
  return low
}

type VoteTest = Pick<CertificateSettings, 'samples' | 'alpha' | 'violation'>

/** A `violation` bound holds with confidence 1 − α/2, which leaves the other half of α for the votes. */
const alphaOfVotes = ({ alpha, violation }: VoteTest): number => (violation ? alpha / 2 : alpha)

/** `votesNeeded` for a certificate, whose argmax may miscount a sample with probability `violation`. */
export function votesNeededFor(settings: VoteTest & Pick<CertificateSettings, 'tau'>): number {
  const { samples, tau, violation = 0 } = settings
  return tau + violation < 1 ? votesNeeded(samples, tau + violation, alphaOfVotes(settings)) : samples + 1
}

/** The least probability of a class that got these votes, with the certificate's confidence. */
export function probabilityFor(settings: VoteTest, votes: number): number {
  return probabilityAtLeast(votes, settings.samples, alphaOfVotes(settings)) - (settings.violation ?? 0)
}

/** The fewest samples for which a unanimous vote certifies. */
export function leastSamples(tau: number, alpha: number): number {
  return Math.ceil(Math.log(alpha) / Math.log(tau))
}

/** The radius certified when the class has at least this probability under the noise. */
export function certifiedRadius(noise: Noise, probability: number): number {
  if (noise.guarantee === 'l1') return 2 * noise.halfWidth * (probability - 0.5)
  return (noise.guarantee === 'l2' ? noise.sigma : 1) * normalQuantile(probability, 0, 1)
}

/** The one-sided Clopper–Pearson bound: the true probability is at least this, with confidence 1 − α. */
export function probabilityAtLeast(successes: number, trials: number, alpha: number): number {
  return successes === 0 ? 0 : betaQuantile(alpha, successes, trials - successes + 1)
}
