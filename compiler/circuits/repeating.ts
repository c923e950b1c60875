import type { Constant } from '../../engine/program/program.js'

/** A constant whose slots repeat these values. */
export function repeating(values: Float64Array): Constant {
  const { length } = values
  const pattern = { units: length, cycle: length, stride: length, reach: length }
  return { kind: 'vector', values, pattern, padding: 0 }
}
