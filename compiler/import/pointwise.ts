// Operators that work cell by cell. Exporters spell one activation as many of them, so none is computed until another
// kind of operator reads its cells. Then all that lies between it and the tensor that it comes from is one function.

import { messageOf } from '../../common/errors.js'
import { type Elementwise, elementwise } from '../graph/graph.js'
import { applyFormula, PRIMITIVES, type Primitive } from '../math/formula.js'
import { formulaOf, powersOf } from './activation.js'
import { type Algebra, type Cell, isSum, scaled, unitOf } from './algebra.js'
import { at, broadcastShape, isConstant, type Shape, sizeOf, type Tensor, tabulate } from './tensor.js'

/** An error that already names its node, which need not be the one that is running. */
export class NodeError extends Error {}

/** The node on whose behalf cells are computed. */
export interface Origin {
  readonly algebra: Algebra
  readonly label: string
}

export type Operand = Tensor | number

export function pointwise(origin: Origin, primitive: Primitive, ...given: Operand[]): Tensor {
  const operands = given.map(
    (each): Tensor => (typeof each === 'number' ? { shape: [], cells: [each] } : each),
  )
  const shape = operands.map((each) => each.shape).reduce(broadcastShape)
  if (!operands.every(isConstant)) return new Pointwise(origin, primitive, operands, shape)
  const apply: (...values: number[]) => number = PRIMITIVES[primitive]
  const { integer } = operands[operands.length === 3 ? 1 : 0]
  const cells = tabulate(shape, (index) => apply(...operands.map((each) => at(each, index) as number)))
  return { shape, cells: integer ? cells.map(Math.trunc) : cells, integer }
}

export class Pointwise implements Tensor {
  /** The nearest tensor of which each cell here depends on the same cell alone. */
  readonly argument?: Tensor
  readonly variables: readonly Tensor[]
  #cells?: ArrayLike<Cell>

  /** Without a primitive, it is its operand in another shape. */
  constructor(
    readonly origin: Origin,
    readonly primitive: Primitive | undefined,
    readonly operands: readonly Tensor[],
    readonly shape: Shape,
  ) {
    this.variables = operands.filter((each) => !isConstant(each))
    if (this.variables.some((each) => sizeOf(each.shape) !== sizeOf(shape))) return
    const [first, ...others] = this.variables.map((each) => [each, ...argumentsOf(each)])
    this.argument = first.find((candidate) => others.every((chain) => chain.includes(candidate)))
  }

  get cells(): ArrayLike<Cell> {
    try {
      this.#cells ??= this.#asActivation() ?? this.#cellByCell()
      return this.#cells
    } catch (cause) {
      throw cause instanceof NodeError
        ? cause
        : new NodeError(`${this.origin.label}: ${messageOf(cause)}`, { cause })
    }
  }

  get isComputed(): boolean {
    return this.#cells !== undefined
  }

  get isAffine(): boolean {
    const { primitive, variables, operands } = this
    if (primitive === 'multiply') return variables.length === 1
    if (primitive === 'divide') return !variables.includes(operands[1])
    if (primitive === 'choose') return !variables.includes(operands[0])
    return primitive === undefined || primitive === 'add' || primitive === 'subtract'
  }

  reshaped(shape: Shape): Tensor {
    return new Pointwise(this.origin, undefined, [this], shape)
  }

  /** An operand's cells, one for each of this tensor's. */
  broadcast(operand: Tensor): Cell[] {
    const isWhole = sizeOf(operand.shape) === sizeOf(this.shape)
    return isWhole ? Array.from(operand.cells) : tabulate(this.shape, (index) => at(operand, index))
  }

  /** It takes in as many nodes as it can, but leaves affine ones at its start to the linear map before it. */
  #asActivation(): Cell[] | undefined {
    const chain = argumentsOf(this)
    for (const [position, argument] of [...chain.entries()].reverse()) {
      const next = (chain[position - 1] ?? this) as Pointwise
      if (stepsBetween(argument, next).every((step) => step.isAffine)) continue
      const steps = stepsBetween(argument, this)
      const powers = powersOf(steps, argument)
      const formula = powers ? undefined : formulaOf(steps, argument)
      if (!powers && !formula) continue

      const cells = Array.from(argument.cells)
      const units = [...cells.keys()].filter((cell) => isSum(cells[cell]))
      const origin = steps.findLast((step) => !step.isAffine)?.origin ?? this.origin
      const applied: Elementwise = powers
        ? {
            kind: 'powers',
            coefficients: powers.map((terms) => Float64Array.from(units, (cell) => terms[cell])),
          }
        : { kind: 'formula', formula: formula ?? [], origin: origin.label }
      const activation = elementwise(origin.algebra.compute(cells.filter(isSum)), applied)
      let unit = 0
      return cells.map((cell, position) => {
        if (isSum(cell)) return unitOf(activation, unit++, cell.place)
        if (powers) return powers.reduceRight((value, terms) => value * cell + terms[position], 0)
        return applyFormula(formula ?? [], Float64Array.of(cell))[0]
      })
    }
    return undefined
  }

  #cellByCell(): ArrayLike<Cell> {
    const { origin, primitive, operands } = this
    const { algebra } = origin
    const [left, right] = operands
    if (primitive === undefined) return left.cells
    if (primitive === 'divide') return pointwise(origin, 'multiply', left, reciprocal(origin, right)).cells
    if (primitive === 'max' || primitive === 'min') {
      // max(a, b) = b + max(a − b, 0), and so for min.
      const [a, b] = isConstant(left) ? [right, left] : [left, right]
      const cells = this.broadcast(b)
      const gap = {
        shape: this.shape,
        cells: this.broadcast(a).map((cell, i) => algebra.subtract(cell, cells[i])),
      }
      return Array.from(pointwise(origin, primitive, gap, 0).cells, (cell, i) => algebra.add(cell, cells[i]))
    }
    if (!this.isAffine && primitive !== 'multiply') {
      throw new Error(
        'it is no function of one value with the same constants in every cell, nor a sum, product, max or min',
      )
    }
    const [a, b, c] = operands.map((operand) => this.broadcast(operand))
    algebra.hold(a.length)
    if (primitive === 'multiply') return algebra.multiply(a, b)
    if (primitive === 'choose') return a.map((condition, i) => (condition ? b[i] : c[i]))
    return a.map((cell, i) => algebra.add(cell, scaled(b[i], primitive === 'add' ? 1 : -1)))
  }
}

function reciprocal(origin: Origin, tensor: Tensor): Tensor {
  return pointwise(origin, 'divide', 1, tensor)
}

/** The tensor's argument, that one's, and so on. One that has been computed is the last, so that it is used again. */
function argumentsOf(tensor: Tensor): Tensor[] {
  const argument = tensor instanceof Pointwise && !tensor.isComputed ? tensor.argument : undefined
  return argument ? [argument, ...argumentsOf(argument)] : []
}

/** What is computed from `argument` on the way to `result`, each after its operands. */
function stepsBetween(argument: Tensor, result: Pointwise): Pointwise[] {
  const steps = new Set<Pointwise>()
  const visit = (step: Tensor): void => {
    if (step === argument || !(step instanceof Pointwise) || steps.has(step)) return
    step.variables.forEach(visit)
    steps.add(step)
  }
  visit(result)
  return [...steps]
}
