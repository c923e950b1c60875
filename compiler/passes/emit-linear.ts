// Writes a linear map: for each ciphertext of its result, the products with every operand, added up, and the bias.

import { slotCount } from '../../common/ckks/parameters.js'
import type { Constant, Pattern, Tile, Window } from '../../engine/program/program.js'
import type { Assembler, Value } from '../circuits/assembler.js'
import { multiplyMatrix } from '../circuits/linear.js'
import { windowSum } from '../circuits/windows.js'
import type { NodeOf } from '../graph/graph.js'
import { denseSchedule, hopsOf, type Schedule, sparseSchedule } from './diagonals.js'
import type { Layout } from './lay-out.js'
import type { Recipe } from './recipe.js'

export type LinearSettings = Pick<Recipe, 'parameters' | 'uploadPeriod' | 'babySteps'>

/** Where the result repeats sooner than the operand, a cycle of diagonals and a sum of their `folds` copies covers it. */
interface Route {
  readonly schedule: Schedule
  readonly cycle: number
  readonly folds: number
}

export function emitLinear(
  math: Assembler,
  node: NodeOf<'linear'>,
  operands: readonly (readonly Value[])[],
  layout: Layout,
  settings: LinearSettings,
): Value[] {
  const { parameters, uploadPeriod } = settings
  const rows = layout.patterns.get(node) as Pattern[]
  // The trace removes the noise that a short upload leaves. It must come before any rescaling, and adds up copies.
  const copies = node.operands[0].kind === 'input' ? slotCount(parameters) / uploadPeriod : 1
  // Tiles have many distinct steps, so they go by powers of two, and need few keys.
  const rotate = (value: Value, step: number): Value =>
    (layout.tiled ? hopsOf(step) : [step]).reduce((rotated, hop) => math.rotate(rotated, hop), value)
  const routes = operands.map((_, operand) => routeOf(node, operand, layout, settings))

  return rows.map((pattern, part) => {
    const products = routes.flatMap(({ schedule, cycle, folds }, operand) => {
      const isEmpty = routes.every((route) => route.schedule[part].length === 0)
      // A ciphertext of constants must still be one, so it takes a diagonal of zeros.
      const groups = isEmpty && operand === 0 ? [{ first: 0, source: 0, offsets: [0] }] : schedule[part]
      if (groups.length === 0) return []
      const diagonals = (layout.patterns.get(node.operands[operand]) as Pattern[]).map(
        (columns): Constant => ({
          kind: 'diagonals',
          matrix: node.map.matrices[operand],
          rows: pattern,
          columns,
          gain: 1 / copies,
          withinBlock: layout.tiled && Boolean(node.samples),
        }),
      )
      return windowSum(math, multiplyMatrix(math, operands[operand], diagonals, groups, rotate), folds, cycle)
    })
    const traced = windowSum(
      math,
      products.reduce((total, product) => math.add(total, product)),
      copies,
      uploadPeriod,
    )
    return math.addConstant(math.rescale(traced), {
      kind: 'vector',
      values: node.map.bias,
      pattern,
      padding: node.padding,
    })
  })
}

function routeOf(
  node: NodeOf<'linear'>,
  operand: number,
  layout: Layout,
  { babySteps }: LinearSettings,
): Route {
  const from = node.operands[operand]
  if (!layout.tiled) {
    const [[rows], [columns]] = [node, from].map((each) => layout.patterns.get(each) as Window[])
    const cycle = from.kind === 'input' ? Math.min(rows.cycle, columns.cycle) : columns.cycle
    return { schedule: denseSchedule(cycle, babySteps), cycle, folds: columns.cycle / cycle }
  }
  const [rows, columns] = [node, from].map((each) => layout.patterns.get(each) as Tile[])
  // A sample reads only its own block, so nothing repeats.
  const cycle = node.samples ? layout.slots : Math.min(rows[0].stride, columns[0].stride)
  const schedule = sparseSchedule(node.map.matrices[operand], rows, columns, cycle)
  return { schedule, cycle, folds: Math.max(1, columns[0].stride / cycle) }
}
