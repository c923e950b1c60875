// Phoenix in plain arithmetic: what a program approximates, and is judged against.

import { classOf } from '../../common/models/verdict.js'
import { mean } from '../../engine/math/vectors.js'
import type { Draws } from '../../engine/smoothing.js'
import type { PlainNetwork } from './network.js'

export interface ExactVote {
  /** The preselected class. */
  readonly class: number
  readonly votes: number
  /** The largest difference between two logits of one sample. NaN if the guard trips. */
  readonly spread: number
}

/** One logit for each class: a single logit z stands for (0, z). */
export function classLogits(logits: Float64Array): Float64Array {
  return logits.length === 1 ? Float64Array.of(0, logits[0]) : logits
}

export function spreadOf(logits: Float64Array): number {
  return logits.reduce((a, b) => Math.max(a, b)) - logits.reduce((a, b) => Math.min(a, b))
}

/** How far a class is ahead of the best other one. */
export function leadOf(logits: Float64Array, candidate: number): number {
  let rival = Number.NEGATIVE_INFINITY
  for (let other = 0; other < logits.length; other++) {
    if (other !== candidate) rival = Math.max(rival, logits[other])
  }
  return logits[candidate] - rival
}

export function exactVote(network: PlainNetwork, input: ArrayLike<number>, draws: Draws): ExactVote {
  const first = network.firstLayer(input)
  const noisy = (draw: Float64Array): Float64Array =>
    classLogits(network.logitsAfter(network.perturbation(draw, first.slice())))
  return voteOf(Array.from(draws.preselection, noisy), Array.from(draws.voting, noisy))
}

/** The vote of copies that already have their noise. The first `voters` of them vote, and the rest preselect. */
export function exactVoteOfCopies(
  network: PlainNetwork,
  copies: readonly ArrayLike<number>[],
  voters: number,
): ExactVote {
  const logits = copies.map((copy) => classLogits(network.logits(copy)))
  return voteOf(logits.slice(voters), logits.slice(0, voters))
}

function voteOf(preselection: readonly Float64Array[], voters: readonly Float64Array[]): ExactVote {
  const centre = mean(preselection)
  const preselected = classOf(centre)
  return {
    class: preselected,
    votes: voters.filter((logits) => leadOf(logits, preselected) > 0).length,
    spread: [centre, ...voters].reduce((largest, logits) => Math.max(largest, spreadOf(logits)), 0),
  }
}
