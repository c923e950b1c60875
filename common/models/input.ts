import { VeilError } from '../errors.js'
import { featureCount, forFeature, type InputDescription } from './description.js'

/** Whether at most one axis is longer than 1. Such a shape, as [784, 1], is a list of values and says nothing of an image. */
export function isFlat(shape: readonly number[]): boolean {
  return shape.filter((size) => size > 1).length <= 1
}

/** Refuses a wrong length, NaN or a value out of range. The error names the feature and never its value. */
export function checkInput(description: InputDescription, values: ArrayLike<number>): void {
  const { shape, features } = description
  const expected = featureCount(shape)
  if (values.length !== expected) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `The input has ${values.length} values, and the model's shape ${shape.join(' × ')} takes ${expected}.`,
    )
  }
  for (let feature = 0; feature < expected; feature++) {
    const min = forFeature(description.min, feature)
    const max = forFeature(description.max, feature)
    // Inputs are 32-bit floats, in which a bound such as 0.1 rounds to just outside itself.
    const value = Math.fround(values[feature])
    if (value >= Math.fround(min) && value <= Math.fround(max)) continue
    const name = features ? `Feature ${JSON.stringify(features[feature])}` : `Input value ${feature}`
    const fault = Number.isNaN(value) ? 'is NaN' : `is outside the model's input range, ${min} to ${max}`
    throw new VeilError('INVALID_ARGUMENT', `${name} ${fault}.`)
  }
}
