// The weakest certificate that a client accepts. The server chooses α and the radius, so "certified" needs a floor.

import { VeilError } from '../../common/errors.js'
import type { CertificateSettings, PhoenixDescription } from '../../common/models/description.js'
import { similarityOf } from './similar.js'

const DEFAULT_MAX_ALPHA = 0.01
/** Libraries differ in the last digits of a radius. */
const TOLERANCE = 1e-9

export interface Floor {
  /** The largest α to accept. By default 0.01, and from a new version no more than the opened version's. */
  maxAlpha?: number
  /** The least certified radius to accept. By default any, and from a new version no less than the opened version's. */
  minRadius?: number
}

type Terms = Pick<PhoenixDescription, 'name' | 'version' | 'input' | 'certificate'>

const isUnder = (value: number, least: number): boolean => value < least * (1 - TOLERANCE)

export function checkFloor({ maxAlpha, minRadius }: Floor): void {
  if (maxAlpha !== undefined && !(maxAlpha > 0 && maxAlpha <= 1))
    throw new VeilError('INVALID_ARGUMENT', `maxAlpha is ${maxAlpha}; give a probability above 0.`)
  if (minRadius !== undefined && !(minRadius >= 0))
    throw new VeilError('INVALID_ARGUMENT', `minRadius is ${minRadius}; give a number from 0.`)
}

/**
 * Throws if a version's certificate is weaker than the app's floor, or than that of the version that the app opened.
 */
export function assertMeetsFloor(offered: Terms, opened: Terms | undefined, floor: Floor): void {
  const [fault] = faultsOf(offered, opened, floor)
  if (!fault) return
  const message = `Version ${offered.version} of ${offered.name} is refused: ${fault}.`
  throw new VeilError('FAILED_PRECONDITION', message)
}

function* faultsOf(offered: Terms, opened: Terms | undefined, floor: Floor): Generator<string> {
  const { certificate } = offered
  const earlier = opened?.certificate
  if (!certificate) {
    if (earlier) yield 'it gives no certificate, and the version that was opened does'
    if (floor.minRadius) yield 'it gives no certificate, and minRadius (--min-radius) asks for one'
    return
  }
  const { alpha, radius, noise, argmax, violation } = certificate
  if (argmax === 'cheon' && !violation)
    yield 'its α leaves out the errors of the cheon argmax, so it is too small. The owner must compile the model again'
  const { maxAlpha = earlier?.alpha ?? DEFAULT_MAX_ALPHA } = floor
  if (alpha > maxAlpha)
    yield `its α is ${alpha}, and the limit is ${maxAlpha}. Set maxAlpha (--max-alpha) to accept it`
  if (earlier && earlier.noise.guarantee !== noise.guarantee)
    yield `its guarantee is ${noise.guarantee}, and that of the version that was opened is ${earlier.noise.guarantee}`
  const { minRadius = earlier?.radius ?? 0 } = floor
  if (isUnder(radius, minRadius))
    yield `its radius is ${radius}, and the least is ${minRadius}. Set minRadius (--min-radius) to accept it`
  if (!earlier) return
  // A fairness radius is in units of each feature's σ. A feature that was ignored or absent could differ by any amount.
  const before = sigmasOf(opened, earlier)
  for (const [feature, sigma] of sigmasOf(offered, certificate)) {
    if (isUnder(sigma * radius, (before.get(feature) ?? Number.MAX_VALUE) * minRadius))
      yield `it covers a smaller difference in ${JSON.stringify(feature)} than the version that was opened`
  }
}

/** Each σ by the name of its feature, without ignored features. Empty unless the guarantee is fairness. */
function sigmasOf({ input }: Terms, { noise }: CertificateSettings): Map<string, number> {
  if (noise.guarantee !== 'fairness') return new Map()
  return new Map(Object.entries(similarityOf(input, noise.sigma, null).sigma))
}
