import { featureCount, type InputDescription } from './description.js'
import { imageShapeOf } from './pixels.js'

/** Whether an array of this shape is one input. Axes of size 1 do not count, and either side may be flat. */
export function fitsShape(given: readonly number[], input: InputDescription): boolean {
  const image = imageShapeOf(input)
  const forms = [input.shape, [featureCount(input.shape)]]
  if (image) forms.push([image.channels, image.height, image.width])
  const key = (shape: readonly number[]): string => shape.filter((size) => size !== 1).join()
  return forms.some((form) => key(form) === key(given))
}
