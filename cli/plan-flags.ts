// The flags that name a Phoenix model's plans.

import { InvalidArgumentError, Option } from 'commander'
import { PLAN_NAMES, type PlanName } from '../common/models/description.js'
import { parseNames } from './flag-values.js'

export interface PlanFlags {
  readonly plan?: PlanName
}

export function planOption(): Option {
  return new Option(
    '--plan <name>',
    "light or one-round, with no fallback to the other (default: the model's own)",
  ).conflicts('head')
}

export function parsePlans(text: string): PlanName[] {
  return parseNames(text).map((name) => {
    const plan = PLAN_NAMES.find((known) => known === name)
    if (!plan) throw new InvalidArgumentError(`"${name}" is not one of ${PLAN_NAMES.join(', ')}.`)
    return plan
  })
}
