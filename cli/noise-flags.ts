// `--sigma` and `--uniform`, and the guarantee that each form asks for.

import { refusal } from '../common/errors.js'
import { columnOf, hasCategories } from '../common/models/columns.js'
import type { InputDescription } from '../common/models/description.js'
import type { CertificateRequest } from '../compiler/settings.js'
import { byFeature, type Pairs, parsePairs } from './feature-flags.js'
import { listed } from './files/table/names.js'
import { parseNumber } from './flag-values.js'

const ANY = 'any'

export type Sigma = number | Pairs<number | typeof ANY>

export interface NoiseFlags {
  readonly sigma?: Sigma
  readonly uniform?: number
}

export function parseSigma(text: string): Sigma {
  if (!text.includes('=')) return parseNumber(text)
  const parse = (value: string) => (value.trim().toLowerCase() === ANY ? ANY : parseNumber(value))
  return parsePairs(text, parse, 'Give one number, or FEATURE=NUMBER for every feature.')
}

export function noiseOf(
  { sigma, uniform }: NoiseFlags,
  input: Pick<InputDescription, 'columns'> & { readonly features?: readonly string[] },
): Pick<CertificateRequest, 'noise' | 'any'> {
  if (uniform !== undefined) return { noise: { guarantee: 'l1', halfWidth: uniform } }
  if (typeof sigma === 'number') return { noise: { guarantee: 'l2', sigma } }
  if (!sigma) throw refusal('Give --sigma or --uniform for a certificate, or --reveal scores for none.')

  const given = byFeature('--sigma', sigma, input.features)
  const { features = [] } = input
  const any = [...given.keys()].filter((feature) => given.get(feature) === ANY)
  // Each numeric column needs a σ from the owner, unless the flag sets some column to `any`.
  const missing = features.filter(
    (_, feature) => !given.has(feature) && !hasCategories(columnOf(input, feature)),
  )
  if (missing.length > 0 && any.length === 0)
    throw refusal(
      `--sigma must name every feature, and leaves out ${listed(missing)}. A σ of 0 means "must be equal".`,
    )
  const sigmas = features
    .map((_, feature) => given.get(feature) ?? 0)
    .map((value) => (value === ANY ? 0 : value))
  return { noise: { guarantee: 'fairness', sigma: sigmas }, any }
}
