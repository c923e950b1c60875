// Operators that work unit by unit. Exporters spell one activation as many of them, so none makes a node until another
// kind of operator reads it. All the steps since the tensor that they came from then become one function.

import { messageOf } from '../../common/errors.js'
import { applyPrimitive, type Primitive } from '../../common/formula.js'
import { type Elementwise, elementwise, type Node, node } from '../graph/graph.js'
import { broadcastValues, indices, type Shape } from '../graph/shape.js'
import { formulaOf, powersOf } from './activation.js'
import { broadcast, rearrange } from './rearrange.js'
import {
  broadcastShape,
  type Constant,
  isConstant,
  nodeOf,
  sizeOf,
  type Tensor,
  type Variable,
  variable,
} from './tensor.js'

/** An error that already names its node, which need not be the one that is running. */
export class NodeError extends Error {}

export type Operand = Tensor | number

/** Applies a primitive, at once if all operands are constant. `origin` names the ONNX node in errors. */
export function pointwise(origin: string, primitive: Primitive, ...given: Operand[]): Tensor {
  const operands = given.map(
    (each): Tensor => (typeof each === 'number' ? { shape: [], values: [each] } : each),
  )
  const shape = operands.map((each) => each.shape).reduce(broadcastShape)
  sizeOf(shape)
  if (!operands.every(isConstant)) return new Pointwise(origin, primitive, operands, shape)
  const { integer } = operands[operands.length === 3 ? 1 : 0]
  const values = applyPrimitive(
    primitive,
    operands.map((each) => broadcastValues(each, shape)),
  )
  return { shape, values: integer ? values.map(Math.trunc) : values, integer }
}

export class Pointwise implements Variable {
  /** The nearest earlier tensor such that each unit here depends only on the same unit there. */
  readonly argument?: Tensor
  readonly variables: readonly Tensor[]
  #node?: Node

  /** Without a primitive, it is only a reshape of its operand. */
  constructor(
    readonly origin: string,
    readonly primitive: Primitive | undefined,
    readonly operands: readonly Tensor[],
    readonly shape: Shape,
  ) {
    this.variables = operands.filter((each) => !isConstant(each))
    if (this.variables.some((each) => sizeOf(each.shape) !== sizeOf(shape))) return
    const [first, ...others] = this.variables.map((each) => [each, ...argumentsOf(each)])
    this.argument = first.find((candidate) => others.every((chain) => chain.includes(candidate)))
  }

  get node(): Node {
    try {
      this.#node ??= this.#asActivation() ?? this.#asArithmetic()
      return this.#node
    } catch (cause) {
      throw cause instanceof NodeError
        ? cause
        : new NodeError(`${this.origin}: ${messageOf(cause)}`, { cause })
    }
  }

  get hasNode(): boolean {
    return this.#node !== undefined
  }

  get isAffine(): boolean {
    const { primitive, variables, operands } = this
    if (primitive === 'multiply') return variables.length === 1
    if (primitive === 'divide') return !variables.includes(operands[1])
    if (primitive === 'choose') return !variables.includes(operands[0])
    return primitive === undefined || primitive === 'add' || primitive === 'subtract'
  }

  reshaped(shape: Shape): Variable {
    return new Pointwise(this.origin, undefined, [this], shape)
  }

  /**
   * Makes one activation of as many steps as possible. Affine steps at the start are left to the linear map before it.
   */
  #asActivation(): Node | undefined {
    const chain = argumentsOf(this)
    for (const [position, argument] of [...chain.entries()].reverse()) {
      const next = (chain[position - 1] ?? this) as Pointwise
      if (stepsBetween(argument, next).every((step) => step.isAffine)) continue
      const steps = stepsBetween(argument, this)
      const coefficients = powersOf(steps, argument)
      const formula = coefficients ? undefined : formulaOf(steps, argument)
      const { origin } = steps.findLast((step) => !step.isAffine) ?? this
      const applied: Elementwise | undefined = coefficients
        ? { kind: 'powers', coefficients }
        : formula && { kind: 'formula', formula, origin }
      if (applied) return elementwise((argument as Variable).node, applied)
    }
    return undefined
  }

  /** The fallback: builds the step from linear operators, products, and activations of their own. */
  #asArithmetic(): Node {
    const { origin, primitive, operands, shape } = this
    const [left, right] = operands
    const apply = (next: Primitive, ...given: Operand[]): Tensor => pointwise(origin, next, ...given)
    const nodeIn = (tensor: Tensor): Node => nodeOf(broadcast(tensor, shape) as Variable)
    const [lead, other] = isConstant(left) ? [right, left] : [left, right]
    switch (primitive) {
      case undefined:
        return (left as Variable).node
      case 'add':
        return isConstant(other)
          ? node({ kind: 'bias', bias: finite(other) }, nodeIn(lead))
          : node({ kind: 'add' }, nodeIn(left), nodeIn(right))
      case 'multiply':
        return isConstant(other)
          ? node({ kind: 'scale', gain: finite(other) }, nodeIn(lead))
          : node({ kind: 'product' }, nodeIn(left), nodeIn(right))
      case 'subtract':
        return nodeIn(apply('add', left, apply('multiply', right, -1)))
      case 'divide':
        return nodeIn(apply('multiply', left, apply('divide', 1, right)))
      case 'max':
      case 'min': {
        // max(a, b) = b + max(a − b, 0), and so for min.
        const gap = variable(nodeIn(apply('subtract', lead, other)))
        return nodeIn(apply('add', variable(nodeIn(apply(primitive, gap, 0))), other))
      }
    }
    if (primitive === 'choose' && isConstant(left)) return nodeIn(chosen(left, right, operands[2], shape))
    throw new Error(
      'it is no function of one value with the same constants in every unit, nor a sum, product, max or min',
    )
  }
}

function finite(constant: Constant): Constant {
  if (Array.prototype.every.call(constant.values, Number.isFinite)) return constant
  throw new Error('its weights hold NaN or infinity, or it divides by zero')
}

function chosen(condition: Constant, ifTrue: Tensor, ifFalse: Tensor, shape: Shape): Tensor {
  const holds = broadcastValues(condition, shape)
  const sources = indices(holds.length).map((unit) => (holds[unit] ? unit : holds.length + unit))
  return rearrange([broadcast(ifTrue, shape), broadcast(ifFalse, shape)], shape, sources)
}

/**
 * The tensor's argument, that one's argument, and so on. The list ends at one that already has a node, so that the node
 * is reused.
 */
function argumentsOf(tensor: Tensor): Tensor[] {
  const argument = tensor instanceof Pointwise && !tensor.hasNode ? tensor.argument : undefined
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
