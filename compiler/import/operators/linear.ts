// Matrix products. Each is a contraction: products of units, added up over some axes.

import { indices, type Shape, stridesOf } from '../../graph/shape.js'
import { MatrixBuilder } from '../../math/stencils.js'
import { assertWithin, MAX_MULTIPLIES } from '../limits.js'
import { strided, transpose } from '../rearrange.js'
import { applyLinear, constantOf, isConstant, reshape, sizeOf, type Tensor } from '../tensor.js'
import type { Call, Operators } from './call.js'

/** A tensor with a name for each axis. */
interface Named {
  readonly tensor: Tensor
  readonly axes: readonly string[]
}

/** Multiplies two tensors along the axes with the same names, and sums over the axes that `kept` lacks. */
function contract(call: Call, left: Named, right: Named, kept: readonly string[]): Tensor {
  const sizes = new Map<string, number>()
  for (const { tensor, axes } of [left, right]) {
    for (const [axis, name] of axes.entries()) {
      const [known = 1, size] = [sizes.get(name), tensor.shape[axis]]
      if (known !== size && known !== 1 && size !== 1)
        throw new Error(`it gets ${known} values where its weights take ${size}`)
      sizes.set(name, size === 1 ? known : size)
    }
  }
  const summed = [...sizes.keys()].filter((name) => !kept.includes(name))
  const shapeOf = (names: readonly string[]): Shape => names.map((name) => sizes.get(name) as number)
  /** One side, transposed and reshaped so that each group of axes becomes one axis. */
  const arranged = (side: Named, ...groups: (readonly string[])[]): Tensor => {
    const names = groups.flat()
    const moved = strided(
      side.tensor,
      shapeOf(names),
      names.map((name) => strideOf(side, name)),
    )
    return reshape(
      moved,
      groups.map((group) => sizeOf(shapeOf(group))),
    )
  }

  const [data, weights] = isConstant(left.tensor) ? [right, left] : [left, right]
  if (!isConstant(weights.tensor)) {
    const products = call.apply('multiply', arranged(left, kept, summed), arranged(right, kept, summed))
    return reshape(applyLinear({ kind: 'reduce', shape: [products.shape[0], 1] }, products), shapeOf(kept))
  }
  const rows = kept.filter((name) => strideOf(weights, name) === 0)
  const columns = kept.filter((name) => !rows.includes(name) && strideOf(data, name) === 0)
  const stack = kept.filter((name) => !rows.includes(name) && !columns.includes(name))
  const product = applyLinear(
    {
      kind: 'matmul',
      weights: constantOf(arranged(weights, stack, summed, columns), 'weights'),
      shape: [stack, rows, columns].map((group) => sizeOf(shapeOf(group))),
    },
    arranged(data, stack, rows, summed),
  )
  const order = [...stack, ...rows, ...columns]
  return transpose(
    reshape(product, shapeOf(order)),
    kept.map((name) => order.indexOf(name)),
  )
}

/** How far one step along the named axis moves in the tensor: 0 where it broadcasts. */
function strideOf({ tensor, axes }: Named, name: string): number {
  return stridesOf(tensor.shape).reduce(
    (total, stride, axis) => total + (axes[axis] === name ? stride : 0),
    0,
  )
}

/**
 * A linear map along one axis. Each of its `outputs` positions is a weighted sum of a run of the axis, from `first` on.
 */
export function mapAxis(
  x: Tensor,
  axis: number,
  outputs: number,
  runAt: (output: number) => { first: number; weights: readonly number[] },
): Tensor {
  const shape = x.shape.with(axis, outputs)
  const [width, inner] = [sizeOf(shape), sizeOf(shape.slice(axis + 1))]
  const builder = new MatrixBuilder(width, sizeOf(x.shape))
  let multiplies = 0
  for (let output = 0; output < outputs; output++) {
    const { first, weights } = runAt(output)
    multiplies += (weights.length * width) / outputs
    assertWithin('too many multiplies for one input', multiplies, MAX_MULTIPLIES)
    const offsetsAt = builder.offsets.add(indices(weights.length).map((step) => step * inner))
    const weightsAt = builder.addWeights(Float64Array.from(weights))
    for (let outer = 0; outer < width / outputs / inner; outer++) {
      const [row, column] = [(outer * outputs + output) * inner, (outer * x.shape[axis] + first) * inner]
      for (let k = 0; k < inner; k++)
        builder.setRow(row + k, column + k, offsetsAt, weightsAt, weights.length)
    }
  }
  const map = { matrices: [builder.finish()], bias: new Float64Array(width) }
  return applyLinear({ kind: 'linear', map, padding: 0, shape }, x)
}

/** Names for the leading axes that broadcast, numbered from the last. */
function stackAxes(count: number): string[] {
  return Array.from({ length: Math.max(0, count) }, (_, axis) => `stack ${count - axis}`)
}

function matrixProduct(call: Call, left: Named, right: Named): Tensor {
  const [given, taken] = [left, right].map(({ tensor, axes }) => tensor.shape[axes.indexOf('inner')])
  if (given !== taken) throw new Error(`it gets ${given} values where its weights take ${taken}`)
  const stack = stackAxes(Math.max(left.axes.length, right.axes.length) - 2)
  const outer = [...left.axes, ...right.axes].filter((name) => name === 'row' || name === 'column')
  return contract(call, left, right, [...stack, ...outer])
}

function matMul(call: Call): Tensor {
  const named = (tensor: Tensor, last: string[]): Named => ({
    tensor,
    axes: tensor.shape.length === 1 ? ['inner'] : [...stackAxes(tensor.shape.length - 2), ...last],
  })
  return matrixProduct(
    call,
    named(call.input(0), ['row', 'inner']),
    named(call.input(1), ['inner', 'column']),
  )
}

function gemm(call: Call): Tensor {
  const product = matrixProduct(
    call,
    { tensor: call.input(0), axes: call.int('transA', 0) ? ['inner', 'row'] : ['row', 'inner'] },
    { tensor: call.input(1), axes: call.int('transB', 0) ? ['column', 'inner'] : ['inner', 'column'] },
  )
  const { apply } = call
  const alpha = call.float('alpha', 1)
  const scaled = alpha === 1 ? product : apply('multiply', product, alpha)
  return call.inputs[2]
    ? apply('add', scaled, apply('multiply', call.inputs[2], call.float('beta', 1)))
    : scaled
}

function einsum(call: Call): Tensor {
  const [given, wanted] = call.text('equation', '').replaceAll(' ', '').split('->')
  const axesOf = (letters: string, stack: number): string[] =>
    (letters.match(/\.{3}|./g) ?? []).flatMap((letter) => (letter === '...' ? stackAxes(stack) : letter))
  const operands = given.split(',').map((letters, position): Named => {
    const tensor = call.input(position)
    const axes = axesOf(letters, tensor.shape.length - letters.length + 3)
    if (axes.length !== tensor.shape.length)
      throw new Error(`"${letters}" does not name the axes of [${tensor.shape}]`)
    return { tensor, axes }
  })
  const names = operands.flatMap(({ axes }) => axes)
  const stack = new Set(names.filter((name) => name.length > 1)).size
  const once = names.filter((name) => name.length === 1 && names.indexOf(name) === names.lastIndexOf(name))
  const kept = axesOf(wanted ?? `...${once.sort().join('')}`, stack)

  const one: Named = { tensor: { shape: [], values: [1] }, axes: [] }
  return operands.reduce((product, operand, position) => {
    const later = new Set([...kept, ...operands.slice(position + 1).flatMap(({ axes }) => axes)])
    const own = [...product.axes, ...operand.axes]
    const axes = [...later].filter((name) => own.includes(name))
    return { tensor: contract(call, product, operand, axes), axes }
  }, one).tensor
}

export const PRODUCTS: Operators = { Einsum: einsum, Gemm: gemm, MatMul: matMul }
