// Writes a linear map: for each ciphertext of its result, the products with every operand, added up, and the bias.
//
// Two parts of an image that are to be refreshed are computed as one ciphertext, a + i·b, which halves the giant steps.
// Where both take the same diagonals, their operands are paired too, which halves the products and the baby steps.

import { slotCount } from '../../common/ckks/parameters.js'
import type { Constant } from '../../engine/program/program.js'
import type { Assembler, Value } from '../circuits/assembler.js'
import { diagonalTerms, type GiantStep, type Rotate, sumRotated } from '../circuits/linear.js'
import { rotateAndSum } from '../circuits/rotate-and-combine.js'
import type { Node, NodeOf } from '../graph/graph.js'
import { applyNode } from '../graph/network.js'
import type { DiagonalProduct, Layout } from '../layout/layout.js'
import type { Group } from '../layout/schedule.js'
import type { PassConfig } from './config.js'
import type { Layouts } from './lay-out.js'

/** Returns a ciphertext for each part of the result. With `refreshTo`, it also writes the refresh that follows. */
export function emitLinear(
  math: Assembler,
  node: NodeOf<'linear'>,
  operands: readonly (readonly Value[])[],
  layouts: Layouts,
  { parameters, uploadPeriod }: PassConfig,
  refreshTo?: number,
): Value[] {
  const [layout, ...from] = [node, ...node.operands].map((each) => layouts.get(each) as Layout)
  const { matrices, bias } = node.map
  // The trace removes the noise that a short upload leaves. It must come before any rescaling, and adds up copies.
  const copies = node.operands[0].kind === 'input' ? slotCount(parameters) / uploadPeriod : 1
  const products = matrices.map((matrix, operand) => layout.productFrom(from[operand], matrix))
  const read = operands.map((parts, operand) =>
    products[operand].spills ? withEmptySlotsZero(math, node.operands[operand], parts, from[operand]) : parts,
  )
  const babies = products.map((product, operand) => babiesOf(math, read[operand], product))

  const spills = products.some((product) => product.spills)
  if (spills && !refreshTo) throw new Error('A linear map that spills must be refreshed.')
  const maskOf = (part: number): Constant | undefined => (spills ? layout.maskOf?.(part) : undefined)
  const biasOf = (part: number): Constant => ({
    kind: 'vector',
    values: bias,
    pattern: layout.parts[part],
    padding: node.padding,
  })

  const termsOf = (operand: number, part: number): GiantStep[] => {
    const { schedule, withinBlock, table } = products[operand]
    // A part that is all constants must still be a ciphertext, so it takes a diagonal of zeros.
    const isEmpty = operand === 0 && products.every((each) => !each.schedule[part]?.length)
    const groups = isEmpty ? [{ first: 0, source: 0, offsets: [0] }] : schedule[part]
    const diagonalsOf = ({ source, rows }: Group): Constant =>
      rows && table
        ? table
        : {
            kind: 'diagonals',
            matrix: matrices[operand],
            rows: layout.parts[part],
            columns: from[operand].parts[source],
            gain: 1 / copies,
            withinBlock,
          }
    return diagonalTerms(math, groups, diagonalsOf, babies[operand])
  }
  const pairedTermsOf = (operand: number, real: number, imaginary: number): GiantStep[] => {
    if (products[operand].halfTurn) return termsOf(operand, real)
    const turned = ({ first, write }: GiantStep): GiantStep => ({
      first,
      write: () => math.multiplyI(write(), first),
    })
    return [...termsOf(operand, real), ...termsOf(operand, imaginary).map(turned)]
  }
  /** Operands whose products fold alike share their giant steps. */
  const totalOf = (termsFrom: (operand: number) => GiantStep[]): Value => {
    const alike = products.map(({ cycle, folds }) =>
      products.findIndex((each) => each.cycle === cycle && each.folds === folds),
    )
    const sums = products.flatMap((product, first) => {
      const terms = alike.flatMap((each, operand) => (each === first ? termsFrom(operand) : []))
      if (terms.length === 0) return []
      // Where the keys are fixed, a giant step stays whole, so that it can take the shortest route.
      const rotate = math.keyedSteps.length > 0 ? math.rotate.bind(math) : rotateInHops(math, product)
      return rotateAndSum(math, sumRotated(math, terms, rotate), product.folds, product.cycle)
    })
    const total = sums.reduce((sum, term) => math.add(sum, term))
    return math.rescale(rotateAndSum(math, total, copies, uploadPeriod))
  }

  // Each part's imaginary noise lands in the other. Only a comparison's is large, and none comes before an image.
  const mayPair = node.map.grid && !node.samples
  const half = mayPair ? layout.parts.length >> 1 : 0
  const results: Value[] = []
  for (const part of layout.parts.keys()) {
    if (results[part]) continue
    const other = part + half
    if (refreshTo && part < half && maskOf(part) === maskOf(other)) {
      const total = math.addConstant(
        totalOf((operand) => pairedTermsOf(operand, part, other)),
        biasOf(part),
      )
      const parts = math.refreshPair(addImaginary(math, total, biasOf(other)), refreshTo, maskOf(part))
      results[part] = parts[0]
      results[other] = parts[1]
    } else {
      const total = math.addConstant(
        totalOf((operand) => termsOf(operand, part)),
        biasOf(part),
      )
      results[part] = refreshTo ? math.refresh(total, refreshTo, maskOf(part)) : total
    }
  }
  return results
}

function rotateInHops(math: Assembler, { hopsOf }: DiagonalProduct): Rotate {
  return (value, step) => hopsOf(step).reduce((rotated, hop) => math.rotate(rotated, hop), value)
}

/**
 * Returns a function that gives a group's operand after a baby step. Under a half turn, each part of the operand is
 * paired with the one that is half a turn on.
 */
function babiesOf(
  math: Assembler,
  parts: readonly Value[],
  product: DiagonalProduct,
): (group: Group, step: number) => Value {
  const [rotate, half, { halfTurn }] = [rotateInHops(math, product), parts.length / 2, product]
  // Cached, since every part of the result asks for the same ones.
  const written = new Map<string, Value>()
  const pairedBaby = (source: number, step: number, later: number): Value => {
    const turned = source < half ? parts[source + half] : rotate(parts[source - half], halfTurn as number)
    const pair = math.add(parts[source], math.multiplyI(turned, later))
    // Odd steps start from a pair of the other sign, so they take their odd hop first and share it.
    return rotate(rotate(pair, step % 2), step - (step % 2))
  }
  return ({ source, first }, step) => {
    const name = `${source} ${step} ${first % 2}`
    const baby =
      written.get(name) ?? (halfTurn ? pairedBaby(source, step, first + step) : rotate(parts[source], step))
    written.set(name, baby)
    return baby
  }
}

/** Adds i · constant. Constants are real, so it is computed as i·(−i·value + constant). */
function addImaginary(math: Assembler, value: Value, constant: Constant): Value {
  return math.multiplyI(math.addConstant(math.negate(math.multiplyI(value)), constant))
}

function withEmptySlotsZero(
  math: Assembler,
  node: Node,
  parts: readonly Value[],
  layout: Layout,
): readonly Value[] {
  const padding = -paddingOf(node)
  if (padding === 0) return parts
  const values = new Float64Array(node.width)
  return parts.map((part, at) =>
    math.addConstant(part, { kind: 'vector', values, pattern: layout.parts[at], padding }),
  )
}

/** What a tensor has in the slots that hold no unit. A low polynomial has no coefficients there, and gives 0. */
function paddingOf(node: Node): number {
  if (node.kind === 'linear') return node.padding
  if (node.kind === 'input' || (node.kind === 'elementwise' && node.function.kind === 'powers')) return 0
  return applyNode(
    node,
    node.operands.map((operand) => Float64Array.of(paddingOf(operand))),
  )[0]
}
