// Constants, and operators that change a tensor's shape but not the order of its units.

import { tabulate } from '../../../engine/math/vectors.js'
import {
  axisOf,
  integers,
  isConstant,
  isInteger,
  numbersOf,
  reshape,
  sizeOf,
  type Tensor,
} from '../tensor.js'
import type { Call, Operators } from './call.js'

function constant(call: Call): Tensor {
  const [value] = call.node.attribute
  if (value?.t) return call.readTensor(value.t)
  switch (value?.name) {
    case 'value_float':
      return { shape: [], values: [value.f] }
    case 'value_floats':
      return { shape: [value.floats.length], values: value.floats }
    case 'value_int':
      return integers([value.i], [])
    case 'value_ints':
      return integers(value.ints)
    default:
      throw new Error('it is not a dense tensor of numbers')
  }
}

function constantOfShape(call: Call): Tensor {
  const stored = call.attribute('value')?.t
  const fill = stored ? call.readTensor(stored) : undefined
  const shape = numbersOf(call.input(0), 'shape')
  return { shape, values: new Float64Array(sizeOf(shape)).fill(fill?.values[0] ?? 0), integer: fill?.integer }
}

function range(call: Call): Tensor {
  const [start, limit, step] = call.allInputs().flatMap((tensor) => numbersOf(tensor, 'range'))
  const shape = [Math.max(0, Math.ceil((limit - start) / step))]
  const values = tabulate(sizeOf(shape), (at) => start + at * step)
  return { shape, values, integer: isInteger(call.input(0)) }
}

function reshapeTo(call: Call): Tensor {
  const x = call.input(0)
  const copiesZero = !call.int('allowzero', 0)
  const sizes = (call.list('shape', 1) ?? []).map((size, axis) =>
    size === 0 && copiesZero ? x.shape[axis] : size,
  )
  const rest = sizeOf(x.shape) / sizeOf(sizes.filter((size) => size !== -1))
  return reshape(
    x,
    sizes.map((size) => (size === -1 ? rest : size)),
  )
}

function flatten(call: Call): Tensor {
  const x = call.input(0)
  const axis = call.int('axis', 1)
  return reshape(x, [sizeOf(x.shape.slice(0, axis)), sizeOf(x.shape.slice(axis))])
}

function squeeze(call: Call): Tensor {
  const x = call.input(0)
  const axes = call.list('axes', 1)?.map((axis) => axisOf(axis, x.shape.length))
  return reshape(
    x,
    x.shape.filter((size, axis) => (axes ? !axes.includes(axis) : size !== 1)),
  )
}

function unsqueeze(call: Call): Tensor {
  const x = call.input(0)
  const listed = call.list('axes', 1) ?? []
  const axes = listed.map((axis) => axisOf(axis, x.shape.length + listed.length)).sort((a, b) => a - b)
  return reshape(
    x,
    axes.reduce((shape, axis) => shape.toSpliced(axis, 0, 1), x.shape),
  )
}

function dropout(call: Call): Tensor {
  const training = call.inputs[2]
  if (training && (!isConstant(training) || training.values[0]))
    throw new Error('it is in training mode. Call model.eval() before exporting')
  return call.input(0)
}

/** These pass their first input's units on unchanged. */
export const RESHAPES: Operators = {
  Identity: (call) => call.input(0),
  Dropout: dropout,
  Flatten: flatten,
  Reshape: reshapeTo,
  Squeeze: squeeze,
  Unsqueeze: unsqueeze,
}

export const CONSTANTS: Operators = {
  Constant: constant,
  ConstantOfShape: constantOfShape,
  Range: range,
  Shape: (call) => integers(call.input(0).shape.slice(call.int('start', 0), call.attribute('end')?.i)),
  Size: (call) => integers([sizeOf(call.input(0).shape)], []),
}
