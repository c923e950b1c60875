// Matrix products and sums over axes. Each is a contraction: products of cells, added up.

import type { Algebra, Cell } from '../algebra.js'
import { at, axisOf, isConstant, type Shape, sizeOf, type Tensor, tabulate, transpose } from '../tensor.js'
import type { Call, Operators } from './call.js'
import { maxima } from './pooling.js'

/** A tensor with a name for each axis. */
interface Named {
  readonly tensor: Tensor
  readonly axes: readonly string[]
}

/** Multiplies the two where their axes have the same names, and adds up over the axes that `kept` lacks. */
function contract(algebra: Algebra, left: Named, right: Named, kept: readonly string[]): Tensor {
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
  algebra.spend(sizeOf(shapeOf(kept)) * sizeOf(shapeOf(summed)))

  /** For each output, the cells of one side that go into it. */
  const runsOf = (side: Named): ((output: number) => Cell[]) => {
    const [starts, steps] = [kept, summed].map((names) => offsetsIn(side, names, shapeOf(names)))
    const { cells } = side.tensor
    return (output) => steps.map((step) => cells[starts[output] + step])
  }
  const [variable, other] = isConstant(left.tensor) ? [right, left] : [left, right]
  const [values, factors] = [runsOf(variable), runsOf(other)]
  const outputs = [...new Array(sizeOf(shapeOf(kept))).keys()]
  if (isConstant(other.tensor)) {
    return {
      shape: shapeOf(kept),
      cells: outputs.map((output) => algebra.dot(values(output), factors(output) as number[])),
    }
  }
  const length = sizeOf(shapeOf(summed))
  const products = algebra.multiply(outputs.flatMap(values), outputs.flatMap(factors))
  return { shape: shapeOf(kept), cells: runs(products, length).map((run) => weightedSum(algebra, run, 1)) }
}

/** For each index of the named axes, how far it moves in the tensor's cells. */
function offsetsIn({ tensor: { shape }, axes }: Named, names: readonly string[], sizes: Shape): number[] {
  const strides = names.map((name) =>
    axes.reduce(
      (total, own, axis) => total + (own === name && shape[axis] > 1 ? sizeOf(shape.slice(axis + 1)) : 0),
      0,
    ),
  )
  return tabulate(sizes, (index) =>
    index.reduce((offset, position, axis) => offset + position * strides[axis], 0),
  )
}

function runs(cells: ArrayLike<Cell>, length: number): Cell[][] {
  const all = Array.from(cells)
  return Array.from({ length: all.length / length }, (_, run) => all.slice(run * length, (run + 1) * length))
}

/** Names for axes that broadcast, which count from the last. */
function stackAxes(count: number): string[] {
  return Array.from({ length: Math.max(0, count) }, (_, axis) => `stack ${count - axis}`)
}

function matrixProduct(algebra: Algebra, left: Named, right: Named): Tensor {
  const [given, taken] = [left, right].map(({ tensor, axes }) => tensor.shape[axes.indexOf('inner')])
  if (given !== taken) throw new Error(`it gets ${given} values where its weights take ${taken}`)
  const stack = stackAxes(Math.max(left.axes.length, right.axes.length) - 2)
  const outer = [...left.axes, ...right.axes].filter((name) => name === 'row' || name === 'column')
  return contract(algebra, left, right, [...stack, ...outer])
}

function matMul(call: Call): Tensor {
  const named = (tensor: Tensor, last: string[]): Named => ({
    tensor,
    axes: tensor.shape.length === 1 ? ['inner'] : [...stackAxes(tensor.shape.length - 2), ...last],
  })
  return matrixProduct(
    call.algebra,
    named(call.input(0), ['row', 'inner']),
    named(call.input(1), ['inner', 'column']),
  )
}

function gemm(call: Call): Tensor {
  const product = matrixProduct(
    call.algebra,
    { tensor: call.input(0), axes: call.int('transA', 0) ? ['inner', 'row'] : ['row', 'inner'] },
    { tensor: call.input(1), axes: call.int('transB', 0) ? ['column', 'inner'] : ['inner', 'column'] },
  )
  const { apply } = call
  const bias = apply('multiply', call.inputs[2] ?? 0, call.float('beta', 1))
  return apply('add', apply('multiply', product, call.float('alpha', 1)), bias)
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

  const one: Named = { tensor: { shape: [], cells: [1] }, axes: [] }
  return operands.reduce((product, operand, position) => {
    const later = new Set([...kept, ...operands.slice(position + 1).flatMap(({ axes }) => axes)])
    const own = [...product.axes, ...operand.axes]
    const axes = [...later].filter((name) => own.includes(name))
    return { tensor: contract(call.algebra, product, operand, axes), axes }
  }, one).tensor
}

/** `combine` takes, for each output, the cells that go into it. */
function reduce(
  call: Call,
  x: Tensor,
  listed: number[] | undefined,
  combine: (runs: Cell[][]) => Cell[],
): Tensor {
  if (!listed?.length && call.int('noop_with_empty_axes', 0)) return x
  const all = [...x.shape.keys()]
  const axes = listed?.length ? listed.map((axis) => axisOf(axis, all.length)) : all
  const kept = all.filter((axis) => !axes.includes(axis))
  const cells = combine(
    runs(transpose(x, [...kept, ...axes]).cells, sizeOf(axes.map((axis) => x.shape[axis]))),
  )
  const shape = (call.int('keepdims', 1) ? all : kept).map((axis) =>
    axes.includes(axis) ? 1 : x.shape[axis],
  )
  return { shape, cells, integer: x.integer }
}

function weightedSum(algebra: Algebra, cells: readonly Cell[], weight: number): Cell {
  return algebra.dot(cells, new Float64Array(cells.length).fill(weight))
}

const sums = (call: Call) => (all: Cell[][]) => all.map((run) => weightedSum(call.algebra, run, 1))
const means = (call: Call) => (all: Cell[][]) =>
  all.map((run) => weightedSum(call.algebra, run, 1 / run.length))
const products = (call: Call) => (all: Cell[][]) =>
  all[0].map((_, position) => all.map((run) => run[position])).reduce((a, b) => call.algebra.multiply(a, b))
const greatest = (call: Call) => (all: Cell[][]) => maxima(call, all)

const overAxes = (combine: typeof sums) => (call: Call) =>
  reduce(call, call.input(0), call.list('axes', 1), combine(call))
const overImage = (combine: typeof sums) => (call: Call) =>
  reduce(call, call.input(0), [...call.input(0).shape.keys()].slice(2), combine(call))

export const LINEAR: Operators = {
  Einsum: einsum,
  Gemm: gemm,
  MatMul: matMul,
  GlobalAveragePool: overImage(means),
  GlobalMaxPool: overImage(greatest),
  ReduceMax: overAxes(greatest),
  ReduceMean: overAxes(means),
  ReduceProd: overAxes(products),
  ReduceSum: overAxes(sums),
  CumSum(call) {
    const x = call.input(0)
    const axis = axisOf(call.list('axis', 1)?.[0] ?? 0, x.shape.length)
    const [direction, least] = [call.int('reverse', 0) ? -1 : 1, call.int('exclusive', 0)]
    const positions = [...new Array(x.shape[axis]).keys()]
    call.algebra.spend(sizeOf(x.shape) * positions.length)
    const cells = tabulate(x.shape, (index) => {
      const taken = positions.filter((position) => direction * (index[axis] - position) >= least)
      return weightedSum(
        call.algebra,
        taken.map((position) => at(x, index.with(axis, position))),
        1,
      )
    })
    return { shape: x.shape, cells, integer: x.integer }
  },
}
