// Turns expressions into the ending that a description holds, and the scores that it reads.

import type { Formula, FormulaOperand, Primitive } from '../../../common/formula.js'
import type { Ending } from '../../../common/models/description.js'
import type { Node } from '../../graph/graph.js'
import { isSum } from '../pipeline/cell-expressions.js'
import { lineFormula } from './curves.js'
import {
  curveOf,
  type Expression,
  type Group,
  isScore,
  lastCurveOf,
  memoised,
  readingsOf,
  type Score,
} from './expression.js'

export interface Lowered {
  readonly scores: readonly Score[]
  /** Absent when the outputs are the scores. */
  readonly ending?: Ending
}

/** The number of arguments is known only at the end, so until then argument k is value −1 − k. */
type Value = { readonly of: number }

export function endingOf(formula: Formula, arity = 1, outputs = [formula.length]): Ending {
  return { gain: [1], offset: [0], arity, formula, outputs }
}

export function lowerOutputs(outputs: readonly Expression[]): Lowered {
  if (outputs.every(isScore)) return { scores: outputs }
  const curves = outputs.map(curveOf)
  const scores = curves.map(({ of }) => of)
  const spelling = JSON.stringify(curves[0].formula)
  if (scores.every(isScore) && curves.every(({ formula }) => JSON.stringify(formula) === spelling))
    return { scores, ending: endingOf(curves[0].formula) }
  return lowerTogether(outputs)
}

/**
 * Lowers all outputs as one formula of all the scores. Two scores that differ only by a gain and an offset are sent
 * once.
 */
export function lowerTogether(outputs: readonly Expression[]): Required<Lowered> {
  const builder = new Builder()
  const values = outputs.map((each) => builder.valueOf(each))
  const results = values.map((each) => (typeof each === 'number' ? builder.step('add', each, 0) : each))
  const { scores, steps } = builder
  const place = ({ of }: Value): number => (of < 0 ? -1 - of : scores.length + of)
  const formula = steps.map(({ primitive, operands }) => ({
    primitive,
    operands: operands.map((each) => (typeof each === 'number' ? each : { of: place(each) })),
  }))
  return { scores, ending: endingOf(formula, scores.length, results.map(place)) }
}

class Builder {
  readonly scores: Score[] = []
  readonly steps: Formula = []
  /**
   * The scores so far, keyed by their weights divided by the first. Each has that first weight, its bias, and its
   * argument.
   */
  readonly #known = new Map<string, { lead: number; bias: number; value: Value }>()
  readonly #names = new Map<Node, number>()
  readonly #sharesOf = memoised((group: Group) => this.#shares(group))

  step(primitive: Primitive, ...operands: FormulaOperand[]): Value {
    return { of: this.steps.push({ primitive, operands }) - 1 }
  }

  valueOf(expression: Expression): FormulaOperand {
    const curve = lastCurveOf(expression)
    if (curve) return this.#inlined(curve.formula, this.valueOf(curve.of))
    if (expression.kind === 'normalised') return this.#sharesOf(expression.group)[expression.position]
    if (expression.kind !== 'sum') return this.#argument(expression as Score)
    const terms = expression.terms.map(({ weight, of }) => this.step('multiply', this.valueOf(of), weight))
    return this.#across('add', expression.bias ? [...terms, expression.bias] : terms)
  }

  #across(primitive: Primitive, values: readonly FormulaOperand[]): FormulaOperand {
    return values.reduce((a, b) => this.step(primitive, a, b))
  }

  #inlined(formula: Formula, argument: FormulaOperand): FormulaOperand {
    const values = [argument]
    for (const { primitive, operands } of formula)
      values.push(
        this.step(primitive, ...operands.map((each) => (typeof each === 'number' ? each : values[each.of]))),
      )
    return values[formula.length]
  }

  #shares({ normaliser: { kind }, members }: Group): FormulaOperand[] {
    const values = members.map((each) => this.valueOf(each))
    if (kind === 'share') {
      const total = this.#across(
        'add',
        values.map((value) => this.step('abs', value)),
      )
      return values.map((value) =>
        this.step('choose', total, this.step('divide', value, total), 1 / values.length),
      )
    }
    const top = this.#across('max', values)
    const logits = values.map((value) => this.step('subtract', value, top))
    const weights = logits.map((logit) => this.step('exp', logit))
    const total = this.#across('add', weights)
    if (kind === 'softmax') return weights.map((weight) => this.step('divide', weight, total))
    const logarithm = this.step('log', total)
    return logits.map((logit) => this.step('subtract', logit, logarithm))
  }

  #argument(score: Score): FormulaOperand {
    const bias = isSum(score.cell) ? score.cell.bias : score.cell
    const readings = readingsOf(score.cell)
    if (readings.length === 0) return bias
    const lead = readings[0].weight
    const key = readings
      .map(({ source, unit, weight }) => [this.#nameOf(source), unit, (weight / lead).toPrecision(12)])
      .join()
    const earlier = this.#known.get(key)
    if (earlier) {
      const gain = lead / earlier.lead
      return this.#inlined(lineFormula({ gain, offset: bias - gain * earlier.bias }), earlier.value)
    }
    const value = { of: -this.scores.push(score) }
    this.#known.set(key, { lead, bias, value })
    return value
  }

  #nameOf(source: Node): number {
    if (!this.#names.has(source)) this.#names.set(source, this.#names.size)
    return this.#names.get(source) as number
  }
}
