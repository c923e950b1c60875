// A model's outputs as expressions over its scores. The scores hold every weight and stay on the server. Between them and
// the outputs come only monotone curves, normalisers, and a mean over an ensemble's members.

import type { Formula } from '../../../common/formula.js'
import { sum } from '../../../engine/math/vectors.js'
import { elementwise, type Node } from '../../graph/graph.js'
import { isLinear } from '../../graph/operators.js'
import {
  type Cell,
  CellAlgebra,
  isSum,
  mapOf,
  scaled,
  shifted,
  tensorOf,
  unitOf,
} from '../pipeline/cell-expressions.js'
import { rearrange } from '../rearrange.js'
import { type Tensor, variable } from '../tensor.js'
import { composed, directionOf, type Line, lineFormula } from './curves.js'
import { type Normaliser, normaliserAt } from './normalisers.js'

export interface Score {
  readonly kind: 'score'
  readonly cell: Cell
  /** The node and unit that already compute it, if any. */
  readonly place?: { readonly node: Node; readonly unit: number }
}

interface Curve {
  readonly kind: 'curve'
  readonly formula: Formula
  readonly origin: string
  readonly of: Expression
}

/** Values that one normaliser takes together. */
export interface Group {
  readonly normaliser: Normaliser
  readonly members: readonly Expression[]
}

export type Expression =
  | Score
  | Curve
  | { readonly kind: 'normalised'; readonly group: Group; readonly position: number }
  | { readonly kind: 'sum'; readonly terms: readonly Weighted[]; readonly bias: number }

interface Weighted {
  readonly weight: number
  readonly of: Expression
}

interface Reading {
  readonly source: Node
  readonly unit: number
  readonly weight: number
}

const MEAN_ROUNDING = 1e-5
const SIGMOID: Formula = [{ primitive: 'sigmoid', operands: [{ of: 0 }] }]

/** Whether a node is a layer of weights. A score holds those, so they need not be multiplied out. */
const isLayer = ({ kind, operands }: Node): boolean =>
  (kind === 'matmul' || kind === 'convolution') && operands[0].width > 1
const newAlgebra = (): CellAlgebra => new CellAlgebra((node) => isLinear(node) && !isLayer(node))

export function readingsOf(cell: Cell): Reading[] {
  return (isSum(cell) ? cell.terms : []).flatMap(({ source, first, offsets, weights, gain }) =>
    Array.from(offsets, (offset, at) => ({
      source,
      unit: first + offset,
      weight: gain * weights[at],
    })).filter(({ weight }) => weight !== 0),
  )
}

export const isScore = (expression: Expression): expression is Score => expression.kind === 'score'

/**
 * Reads a graph's output as one expression for each unit. With `isEnsemble`, a mean of curves is a vote, and not a
 * layer of the network.
 */
export function expressionsOf(output: Node, isEnsemble: boolean): Expression[] {
  const algebra = newAlgebra()
  const cells = memoised((node: Node) => algebra.cellsOf(variable(node)))
  const isEnding = memoised(
    (node: Node) =>
      normaliserAt(node) !== undefined ||
      (node.kind === 'elementwise' &&
        node.function.kind === 'formula' &&
        directionOf(node.function.formula) !== 0),
  )
  const groups = memoised((standIn: Node) =>
    memoised((first: number): Group => {
      const normaliser = normaliserAt(standIn) as Normaliser
      const { operand, size, stride } = normaliser
      return {
        normaliser,
        members: Array.from({ length: size }, (_, at) => of(operand.node, first + at * stride)),
      }
    }),
  )

  function step({ source, unit }: Reading): Expression {
    if (source.kind === 'elementwise' && source.function.kind === 'formula') {
      const { formula, origin } = source.function
      return { kind: 'curve', formula, origin, of: of(source.operands[0], unit) }
    }
    const { size, stride } = normaliserAt(source) as Normaliser
    const position = Math.floor(unit / stride) % size
    return { kind: 'normalised', group: groups(source)(unit - position * stride), position }
  }

  function of(node: Node, unit: number, mayAverage = false): Expression {
    const cell = cells(node)[unit]
    const score: Score = { kind: 'score', cell, place: { node, unit } }
    if (!isSum(cell) || !cell.terms.some(({ source }) => isEnding(source))) return score
    const all = readingsOf(cell)
    const steps = all.filter(({ source }) => isEnding(source))
    const isVote =
      mayAverage && isMean(steps) && (isEnsemble || steps.every(({ source }) => normaliserAt(source)))
    if (steps.length === 0 || (all.length > 1 && !isVote)) return score
    if (all.length === 1) return onLine(step(steps[0]), { gain: steps[0].weight, offset: cell.bias })
    const others = cell.terms.filter(({ source }) => !isEnding(source))
    const terms = steps.map((each): Weighted => ({ weight: each.weight, of: step(each) }))
    if (others.length > 0) terms.push({ weight: 1, of: { kind: 'score', cell: { terms: others, bias: 0 } } })
    return { kind: 'sum', terms, bias: cell.bias }
  }

  return Array.from({ length: output.width }, (_, unit) => of(output, unit, true))
}

function isMean(readings: readonly Reading[]): boolean {
  return (
    readings.every(({ weight }) => weight * readings[0].weight > 0) &&
    Math.abs(sum(readings.map(({ weight }) => weight))) < 1 + MEAN_ROUNDING
  )
}

export function memoised<Key, Value>(make: (key: Key) => Value): (key: Key) => Value {
  const known = new Map<Key, Value>()
  return (key) => {
    if (!known.has(key)) known.set(key, make(key))
    return known.get(key) as Value
  }
}

export function onLine(of: Expression, { gain, offset }: Line): Expression {
  if (gain === 1 && offset === 0) return of
  if (isScore(of)) return { kind: 'score', cell: shifted(scaled(of.cell, gain), offset) }
  return { kind: 'sum', terms: [{ weight: gain, of }], bias: offset }
}

/**
 * The expression's last step, if that is a function of one value. A softmax of two scores is a sigmoid of their
 * difference.
 */
export function lastCurveOf(expression: Expression): Pick<Curve, 'formula' | 'of'> | undefined {
  if (expression.kind === 'curve') return expression
  if (expression.kind === 'sum' && expression.terms.length === 1) {
    const [{ weight, of }] = expression.terms
    return { formula: lineFormula({ gain: weight, offset: expression.bias }), of }
  }
  if (expression.kind !== 'normalised') return undefined
  const { normaliser, members } = expression.group
  if (normaliser.kind !== 'softmax' || members.length !== 2 || !members.every(isScore)) return undefined
  const cell = newAlgebra().dot(
    members.map((member) => member.cell),
    expression.position ? [-1, 1] : [1, -1],
  )
  return { formula: SIGMOID, of: { kind: 'score', cell } }
}

/** All of the expression's last steps that are functions of one value, as one formula, which may be empty. */
export function curveOf(expression: Expression): Pick<Curve, 'formula' | 'of'> {
  const last = lastCurveOf(expression)
  if (!last) return { formula: [], of: expression }
  const { formula, of } = curveOf(last.of)
  return { formula: composed(formula, last.formula), of }
}

/** If these outputs are all of one group's shares, in order, gives that group. */
export function wholeGroupOf(outputs: readonly Expression[]): Group | undefined {
  const [first] = outputs
  const group = first.kind === 'normalised' ? first.group : undefined
  const isWhole = outputs.every(
    (each, at) => each.kind === 'normalised' && each.group === group && each.position === at,
  )
  return isWhole && group?.members.length === outputs.length ? group : undefined
}

/**
 * The scores as a tensor. If they are all in one node they are picked from it, which keeps a convolution's shape for
 * its layout.
 */
export function tensorOfScores(scores: readonly Score[]): Tensor {
  const node = scores[0].place?.node
  const units = scores.flatMap(({ place }) => (place && place.node === node ? place.unit : []))
  if (node && units.length === scores.length)
    return rearrange([variable(node)], [units.length], Int32Array.from(units))
  return tensorOf(
    scores.map(({ cell }) => cell),
    [scores.length],
  )
}

/** Turns expressions into scores, so that the server computes them. Equal curves become one activation. */
export function onServer(expressions: readonly Expression[]): Score[] {
  const kinds = new Map<string, Expression[]>()
  for (const each of expressions.filter((other) => !isScore(other))) {
    const key = each.kind === 'sum' ? 'sum' : JSON.stringify(lastCurveOf(each)?.formula)
    kinds.set(key, [...(kinds.get(key) ?? []), each])
  }
  const cells = new Map<Expression, Cell>()
  for (const alike of kinds.values()) {
    const made = alike[0].kind === 'sum' ? sumsOnServer(alike) : curvesOnServer(alike)
    for (const [at, each] of alike.entries()) cells.set(each, made[at])
  }
  return expressions.map((each) => (isScore(each) ? each : { kind: 'score', cell: cells.get(each) as Cell }))
}

function sumsOnServer(expressions: readonly Expression[]): Cell[] {
  const sums = expressions.filter((each) => each.kind === 'sum')
  const parts = onServer(sums.flatMap(({ terms }) => terms.map(({ of }) => of))).map(({ cell }) => cell)
  const algebra = newAlgebra()
  return sums.map(({ terms, bias }) =>
    shifted(
      algebra.dot(
        parts.splice(0, terms.length),
        terms.map(({ weight }) => weight),
      ),
      bias,
    ),
  )
}

function curvesOnServer(expressions: readonly Expression[]): Cell[] {
  const [first] = expressions
  const curves = expressions.flatMap((each) => lastCurveOf(each) ?? [])
  if (curves.length === 0) {
    throw new Error(
      "its class depends on probabilities that are each divided by their sum, as an ensemble's of three or more classes " +
        'are. Only the client can divide, so no class can be certified. Give --reveal scores, or export one member alone, ' +
        'as CalibratedClassifierCV(ensemble=False) has',
    )
  }
  const isStair = ({ primitive, operands }: Formula[number]): boolean =>
    primitive === 'choose' && typeof operands[1] === 'number'
  if (curves[0].formula.filter(isStair).length > 1) {
    throw new Error(
      'its class depends on the jumps of several isotonic calibrations, which no polynomial on the server can follow. ' +
        'Give --reveal scores, or calibrate with method="sigmoid" or, for two classes, ensemble=False',
    )
  }
  const origin = first.kind === 'curve' ? first.origin : 'a softmax of two classes'
  const operand = mapOf(onServer(curves.map(({ of }) => of)).map(({ cell }) => cell))
  const activation = elementwise(operand, { kind: 'formula', formula: curves[0].formula, origin })
  return curves.map((_, unit) => unitOf(activation, unit))
}
