import { VeilError } from '../errors.js'
import { type CkksParameters, slotCount } from './parameters.js'

/**
 * Multiplies one period of slot values by the scale. Throws unless the period divides the slots and all values are
 * finite.
 */
export function scaledPeriod(parameters: CkksParameters, values: Float64Array, scale: number): Float64Array {
  const slots = slotCount(parameters)
  if (slots % values.length !== 0) {
    throw new VeilError('INVALID_ARGUMENT', `${values.length} values cannot repeat to fill ${slots} slots.`)
  }
  const period = values.map((value) => value * scale)
  if (!period.every(Number.isFinite))
    throw new VeilError('INVALID_ARGUMENT', 'A value to encode is not finite.')
  return period
}
