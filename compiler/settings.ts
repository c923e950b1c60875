// Checks what the model owner asked for, before any slow work, and fills in what follows from it.

import { VeilError } from '../common/errors.js'
import { hasCategories } from '../common/models/columns.js'
import {
  type CertificateSettings,
  type Column,
  forFeature,
  MAX_INPUT_VALUES,
  MAX_SAMPLES,
  type Noise,
} from '../common/models/description.js'
import { noiseSizes } from '../common/models/noise.js'
import { certifiedRadius, leastSamples, votesNeeded } from '../common/statistics.js'

export interface CertificateRequest extends Omit<CertificateSettings, 'votesNeeded' | 'radius'> {
  /** The features on which the decision must not depend at all. */
  readonly any?: readonly number[]
}

export const TAGS_HAVE_NO_VERDICT =
  'The model gives several tags, each with a probability of its own, and a certificate is for one class out of all. ' +
  'Leave out --sigma and --uniform. If just one class is right for each input, export it with a Softmax instead.'

export const ONE_SIGMA_BEFORE_ENCODER = "An encoder's input has no named features. Give --sigma one number."

export function demand(condition: boolean, message: string): asserts condition {
  if (!condition) throw new VeilError('INVALID_ARGUMENT', message)
}

export function settleCertificate(
  { any = [], ...request }: CertificateRequest,
  features: number,
  columns: readonly Column[] = [],
  names?: readonly string[],
): CertificateSettings {
  const { noise, tau, alpha, samples, preselectSamples } = request
  demand(tau > 0.5 && tau < 1, `τ must be above 0.5 and under 1, and is ${tau}.`)
  demand(alpha > 0 && alpha < 1, `α must be above 0 and under 1, and is ${alpha}.`)
  for (const count of [samples, preselectSamples]) {
    demand(
      Number.isInteger(count) && count >= 1 && count <= MAX_SAMPLES,
      `A sample count must be a whole number from 1 to ${MAX_SAMPLES}, and is ${count}.`,
    )
  }
  checkNoise(noise, features, any.length > 0)
  if (request.drawnByClient) checkCopies(request, features)
  demand(
    noise.guarantee === 'fairness' || !columns.some(hasCategories),
    'The model has columns of categories, between which there is no distance. Give --sigma COLUMN=σ,… instead.',
  )
  const applied = offCategories(noise, columns)
  const sizes = noiseSizes(applied)
  const transformed = columns.findIndex(
    ({ transforms }, feature) => transforms?.length && forFeature(sizes, feature) > 0,
  )
  demand(
    transformed < 0,
    `${names ? `Column ${JSON.stringify(names[transformed])}` : `Input value ${transformed}`} goes through a power transform, which the client ` +
      "computes before the server adds the certificate's noise. Give it 0 or any in --sigma COLUMN=σ,…, or transform it before the pipeline.",
  )
  const needed = votesNeeded(samples, tau, alpha)
  demand(
    needed <= samples,
    `${samples} samples can never certify at --tau ${tau} and --alpha ${alpha}. Give --samples of at least ${leastSamples(tau, alpha)}.`,
  )
  return {
    ...request,
    noise: applied,
    votesNeeded: needed,
    radius: certifiedRadius(noise, tau),
  }
}

function checkCopies(
  { noise, argmax, samples, preselectSamples }: CertificateRequest,
  features: number,
): void {
  demand(noise.guarantee !== 'fairness', ONE_SIGMA_BEFORE_ENCODER)
  demand(argmax === 'minimax', '--argmax cheon takes no encoder. Leave it out.')
  const copies = samples + preselectSamples
  demand(
    copies * features <= MAX_INPUT_VALUES,
    `A client would send ${copies} noisy copies of the encoder's ${features} values, and the limit is ${MAX_INPUT_VALUES} values ` +
      'in all. Cut the model where it is narrower, or use fewer --samples.',
  )
}

/** Sets σ to 0 in columns of categories. Noise reaches only a column's number, and cannot change its category. */
function offCategories(noise: Noise, columns: readonly Column[]): Noise {
  if (noise.guarantee !== 'fairness') return noise
  return {
    ...noise,
    sigma: noise.sigma.map((sigma, feature) =>
      columns[feature] && hasCategories(columns[feature]) ? 0 : sigma,
    ),
  }
}

function checkNoise(noise: Noise, features: number, ignoresSome: boolean): void {
  const sizes = noiseSizes(noise)
  demand(
    sizes.every((size) => Number.isFinite(size) && size >= 0) &&
      (ignoresSome || sizes.some((size) => size > 0)),
    'The noise must be finite and not negative, and above 0 for at least one feature.',
  )
  demand(
    noise.guarantee !== 'fairness' || sizes.length === features,
    `There is a σ for ${sizes.length} features, and the network takes ${features}.`,
  )
}
