// Who gets the same decision under a fairness certificate, in each column's own terms.

import { columnOf } from '../../common/models/columns.js'
import { featureCount, forFeature, type InputDescription } from '../../common/models/description.js'

const list = new Intl.ListFormat('en')
/** Rounded down, so that the words never claim more than the certificate. */
const amount = new Intl.NumberFormat('en', {
  maximumSignificantDigits: 3,
  roundingMode: 'trunc',
  useGrouping: false,
})

export interface Similarity {
  /** By feature; 0 for one that must be equal. */
  sigma: Record<string, number>
  /** The features on which the decision does not depend at all. `sigma` leaves them out. */
  any: string[]
  /** Who gets the same decision, in words. Null on an abstention. */
  similar: string | null
}

export function similarityOf(
  input: InputDescription,
  sigmas: readonly number[],
  radius: number | null,
): Similarity {
  const features = Array.from({ length: featureCount(input.shape) }, (_, feature) => ({
    ...columnOf(input, feature),
    name: input.features?.[feature] ?? `feature ${feature}`,
    sigma: forFeature(sigmas, feature),
  }))
  const any = features.filter(({ isIgnored }) => isIgnored).map(({ name }) => name)
  const used = features.filter(({ isIgnored }) => !isIgnored)
  const sigma = Object.fromEntries(used.map((each) => [each.name, each.sigma]))
  if (radius === null) return { sigma, any, similar: null }

  // If the allowed difference is less than the column's step, the value must be equal.
  const loose = used.filter((each) => each.sigma * radius > each.step)
  const equal = used.filter((each) => !loose.includes(each)).map(({ name }) => name)
  const limits = loose.map((each) => `${amount.format(each.sigma * radius)} in ${each.name}`)
  const conditions = [
    ...(equal.length > 0 ? [`has the same ${list.format(equal)}`] : []),
    ...(loose.some(({ takesMissing }) => takesMissing) ? ['has the same cells missing'] : []),
    ...(limits.length > 0 ? [`differs by less than ${list.format(limits)}`] : []),
  ]
  const whoever = any.length > 0 ? `, whatever their ${list.format(any)},` : ''
  const together =
    limits.length > 1
      ? ', where the squares of the differences, each as a share of its limit, add up to less than 1'
      : ''
  const similar = `The same decision holds for anyone${whoever} who ${conditions.join(', and ')}${together}.`
  return { sigma, any, similar }
}
