// Operators that divide values by their sum. Only a client can do that well, so each gives a placeholder node, which
// the model's ending must take out of the graph again.

import { type Graph, type Node, node, nodesOf } from '../../graph/graph.js'
import type { Call, Operators } from '../operators/call.js'
import { NodeError } from '../pointwise.js'
import { applyLinear, axisOf, isConstant, sizeOf, type Tensor, type Variable, variable } from '../tensor.js'

export interface Normaliser {
  /** A share is a value over the sum of the magnitudes. Where all are 0, the shares are equal. */
  readonly kind: 'softmax' | 'log-softmax' | 'share'
  readonly operand: Variable
  readonly axes: readonly number[]
  /** It takes `size` units together, which lie `stride` apart. */
  readonly size: number
  readonly stride: number
  readonly origin: string
}

const ONLY_LAST =
  'it divides by a sum of exponentials, so Veil takes it only as the last step, which the client applies'
const OWN_NORM =
  "it divides by each row's own norm, which Veil cannot do under encryption. Scale by column, as StandardScaler " +
  "does, and stack classifiers on their decision_function. If it is the model's last step, export without it"

const standIns = new WeakMap<Node, Normaliser>()

export function normaliserAt(standIn: Node): Normaliser | undefined {
  return standIns.get(standIn)
}

/** Throws if a normaliser is left in the graph, where the server would have to compute it. */
export function assertNoNormaliser(graph: Graph): void {
  const [found] = nodesOf(graph).flatMap((each) => standIns.get(each) ?? [])
  if (found) throw new NodeError(`${found.origin}: ${found.kind === 'share' ? OWN_NORM : ONLY_LAST}`)
}

export function normalised(call: Call, kind: Normaliser['kind'], x: Tensor, listed = [-1]): Tensor {
  const { shape } = x
  const axes = listed.map((axis) => axisOf(axis, shape.length)).sort((a, b) => a - b)
  if (isConstant(x)) return ofConstants(call, kind, x, axes)
  const [first, last] = [axes[0], axes[axes.length - 1]]
  if (last - first >= axes.length) throw new Error(`it runs over axes ${axes}, which are not neighbours`)
  const standIn = node({ kind: 'input', shape })
  const [size, stride] = [shape.slice(first, last + 1), shape.slice(last + 1)].map(sizeOf)
  standIns.set(standIn, { kind, operand: x, axes, size, stride, origin: call.label })
  return variable(standIn)
}

function ofConstants({ apply }: Call, kind: Normaliser['kind'], x: Tensor, axes: readonly number[]): Tensor {
  const weights = kind === 'share' ? x : apply('exp', x)
  const shape = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size))
  const shares = apply('divide', weights, applyLinear({ kind: 'reduce', shape }, apply('abs', weights)))
  return kind === 'log-softmax' ? apply('log', shares) : shares
}

/** Before opset 13 the default axis is 1, and all axes from it on are taken together. */
const softmax = (kind: Normaliser['kind']) => (call: Call) => {
  const x = call.input(0)
  const axis = axisOf(call.int('axis', call.opset < 13 ? 1 : -1), x.shape.length)
  return normalised(call, kind, x, call.opset < 13 ? [...x.shape.keys()].slice(axis) : [axis])
}

function share(call: Call, isSum: boolean): Tensor {
  if (!isSum) throw new Error(OWN_NORM)
  return normalised(call, 'share', call.input(0), [call.int('axis', -1)])
}

export const NORMALISERS: Operators = {
  LogSoftmax: softmax('log-softmax'),
  LpNormalization: (call) => share(call, call.int('p', 2) === 1),
  Softmax: softmax('softmax'),
}

export const ML_NORMALISERS: Operators = {
  Normalizer: (call) => share(call, call.text('norm', 'MAX') === 'L1'),
}
