import { refuse } from '../common/errors.js'

/** Gives an option's value if it is a whole number from 1 up to any limit, and otherwise throws. */
export function checkCount(name: string, value: number, limit = Number.POSITIVE_INFINITY): number {
  if (Number.isInteger(value) && value >= 1 && value <= limit) return value
  refuse(
    `The ${name} is ${value}; give a whole number from 1${Number.isFinite(limit) ? ` to ${limit}` : ''}.`,
  )
}
