// What a client can use, and so what it is shown. One that says nothing is of release 0.1, which reads format 1 alone
// and fails its whole listing on any other.

import { VeilError } from '../../common/errors.js'
import type { Wanted__Output } from '../../common/generated/veil/v1/Wanted.js'
import type { ModelDescription } from '../../common/models/description.js'
import { checkId } from '../requests.js'

/** A later client may know plans that this server does not, so a name need only be fit to quote. */
export const PLAN_NAME = /^[a-z0-9-]{1,32}$/

export interface Wanted {
  readonly formats: readonly number[]
  /** Of a Phoenix model. Empty for the first that the client can read. */
  readonly plan: string
}

export function readWanted(message: Wanted__Output | null | undefined): Wanted {
  const { formatVersions = [], plan = '' } = message ?? {}
  return {
    formats: formatVersions.length > 0 ? formatVersions : [1],
    plan: plan && checkId('plan', plan, PLAN_NAME),
  }
}

function isPlanOf(description: ModelDescription, { plan }: Wanted): boolean {
  return !plan || description.scheme !== 'phoenix' || description.plan === plan
}

/** The first of a model's descriptions that the client can use. */
export function choose(
  descriptions: readonly ModelDescription[],
  wanted: Wanted,
): ModelDescription | undefined {
  return descriptions.find((one) => isPlanOf(one, wanted) && wanted.formats.includes(one.formatVersion))
}

/** Why the client can use none of them. */
export function whyNone(descriptions: readonly ModelDescription[], wanted: Wanted): VeilError {
  const [{ name }] = descriptions
  const plans = descriptions.flatMap((one) => (one.scheme === 'phoenix' ? [one.plan] : [])).join(', ')
  const unreadable = descriptions.find((one) => isPlanOf(one, wanted))
  if (!unreadable) return new VeilError('NOT_FOUND', `${name} has no ${wanted.plan} plan; it has ${plans}.`)
  const remedy = plans && !wanted.plan ? ', or compile the model with the classic plan' : ''
  return new VeilError(
    'NOT_FOUND',
    `${name} needs format ${unreadable.formatVersion}, which this client does not read; upgrade the client${remedy}.`,
  )
}
