import { VeilError } from '../errors.js'
import { categoryOf, columnOf, FLOAT32_INTEGERS, OTHER } from './columns.js'
import { type Column, featureCount, forFeature, type InputDescription } from './description.js'

const SHOWN_CATEGORIES = 12
const ROUNDED_CODE = 'is a code too long for a Float32Array. Give a record, a list or a Float64Array'

/** Whether at most one axis is longer than 1. Such a shape, as [784, 1], is a list of values and says nothing of an image. */
export function isFlat(shape: readonly number[]): boolean {
  return shape.filter((size) => size > 1).length <= 1
}

/** Refuses a wrong length, or a value that the model does not take. The error names the feature and never its value. */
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
    const column = columnOf(description, feature)
    const isRounded =
      column.isExact &&
      !column.isIgnored &&
      values instanceof Float32Array &&
      Math.abs(values[feature]) >= FLOAT32_INTEGERS
    const fault = isRounded ? ROUNDED_CODE : faultOf(values[feature], column, min, max)
    if (!fault) continue
    if (description.encoder) {
      throw new VeilError(
        'INVALID_ARGUMENT',
        `Value ${feature} of the encoder's output ${fault}: the input is unlike the model's calibration data.`,
      )
    }
    const name = features ? `Feature ${JSON.stringify(features[feature])}` : `Input value ${feature}`
    throw new VeilError('INVALID_ARGUMENT', `${name} ${fault}.`)
  }
}

/**
 * Counts the values that the model does not accept. It reads them all, so that its time does not reveal where one lies.
 */
export function faultCount(description: InputDescription, values: ArrayLike<number>): number {
  const { shape, min, max } = description
  let count = 0
  for (let feature = featureCount(shape) - 1; feature >= 0; feature--) {
    const column = columnOf(description, feature)
    if (faultOf(values[feature], column, forFeature(min, feature), forFeature(max, feature))) count++
  }
  return count
}

function faultOf(value: number, column: Column, min: number, max: number): string | undefined {
  const { isText, categories, takesOthers, takesMissing, isIgnored } = column
  if (isIgnored) return undefined
  if (Number.isNaN(value)) return takesMissing ? undefined : 'is NaN'
  if (isText || !takesOthers) {
    if (categoryOf(column, value) !== OTHER || (takesOthers && value === OTHER)) return undefined
    const shown = categories.slice(0, SHOWN_CATEGORIES).map((category) => JSON.stringify(category))
    const more = categories.length > shown.length ? ', …' : ''
    return `is none of the model's categories, ${shown.join(', ')}${more}`
  }
  // Inputs are 32-bit floats, in which a bound such as 0.1 rounds to just outside itself.
  const isWithin = Math.fround(value) >= Math.fround(min) && Math.fround(value) <= Math.fround(max)
  return isWithin ? undefined : `is outside the model's input range, ${min} to ${max}`
}
