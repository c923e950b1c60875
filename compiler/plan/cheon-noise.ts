// What CKKS's noise does to the paper's sign, measured on the simulated back end.

import { seededRandom, uniforms } from '../../engine/math/random.js'
import { largest } from '../../engine/math/vectors.js'
import { baseScale, usedSlots } from '../../engine/program/program.js'
import { Assembler } from '../circuits/assembler.js'
import { cheonSign } from '../circuits/cheon-sign.js'
import { polynomial, polynomialDepth } from '../circuits/polynomial.js'
import { evaluateComposite, type Series } from '../math/chebyshev.js'
import { scheduled } from '../passes/index.js'
import { simulationOf } from './measure.js'
import type { Profile } from './profiles.js'

const TRIALS = 2 ** 18
/** Two stages are linear up to here. */
const NEAR_ZERO = 1e-6

/** The difference that the noise of a refresh and of the sign itself can pass for, as a share of the range. */
export function tieNoise(profile: Profile): number {
  // Later stages add noise too, but to a value that is 32 times as large by then.
  const stages = cheonSign(2, 0)
  return (largestSign(profile, stages, 0) * NEAR_ZERO) / evaluateComposite(stages, NEAR_ZERO)
}

/** How far a step, which is half a sign, goes under 0 or over 1. */
export function overshoot(profile: Profile, stages: readonly Series[]): number {
  return Math.max(0, largestSign(profile, stages, 1) - 1) / 2
}

/** The largest absolute value that the sign gives in simulation, on inputs that are uniform within ±reach. */
function largestSign(
  { trial, refreshes, mostPrimes }: Profile,
  stages: readonly Series[],
  reach: number,
): number {
  const { parameters } = trial
  const slots = usedSlots(parameters)
  const math = new Assembler(parameters)
  const input = math.input(refreshes?.rotationPrimes ?? mostPrimes, baseScale(parameters), slots)
  const sign = stages.reduce((product, stage) => {
    const x = math.rescale(product)
    const isSpent = x.primes <= polynomialDepth(stage.length - 1) + 1
    return polynomial(math, isSpent ? math.refresh(x, mostPrimes) : x, stage)
  }, math.raise(input))
  const circuit = scheduled(math.finish([math.rescale(sign)], undefined), { parameters, refresh: refreshes })
  const [simulation] = simulationOf(circuit, parameters, trial.chooseKeys)

  const random = seededRandom('planner signs')
  const worst = Array.from({ length: TRIALS / slots }, () => {
    const inputs = uniforms(random, slots).map((share) => (2 * share - 1) * reach)
    return largest(simulation.slots([inputs]).map(Math.abs))
  })
  return largest(worst)
}
