import { VeilError } from '../errors.js'
import { inputsOf, type OnnxModel, type OnnxValue, shapeOf } from '../onnx/protobuf.js'

/** Throws unless the network declares one input and one output of these shapes, with a batch axis of any size. */
export function checkSignature(
  model: OnnxModel,
  name: string,
  shapes: { input: readonly number[]; output: readonly number[] },
): void {
  function check(verb: string, values: OnnxValue[], shape: readonly number[]): void {
    const declared = values.map(shapeOf)
    const [batch, ...sizes] = declared[0] ?? []
    const isRight =
      sizes.length === shape.length && sizes.every((size, axis) => !size || size === shape[axis])
    // A shape that is left out is checked when the network runs.
    if (declared.length === 1 && (batch === undefined || (batch === 0 && isRight))) return
    const found = declared.map((sizes) => sizes.map((size) => size || 'N').join(' × ')).join(' and ')
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${name} ${verb} ${found || 'nothing'}, where its description says N × ${shape.join(' × ')}.`,
    )
  }
  check('takes', inputsOf(model), shapes.input)
  check('gives', model.graph.output, shapes.output)
}
