// Writes the nodes that move and add up the cells of a verdict against rivals.

import { nextPowerOfTwo, tabulate } from '../../engine/math/vectors.js'
import type { Assembler, Value } from '../circuits/assembler.js'
import { leadsOver } from '../circuits/leads.js'
import { repeating } from '../circuits/repeating.js'
import { LOGIT_GAIN } from '../circuits/rivals.js'
import { rotateAndSum } from '../circuits/rotate-and-combine.js'
import type { CellKind, Node, NodeOf, Samples } from '../graph/graph.js'
import { cellSize } from '../layout/cells.js'
import type { Batch, Layout } from '../layout/layout.js'
import type { PassConfig } from './config.js'
import { cellsOf } from './lay-out.js'

/** At the base scale, a count's coefficients fit one prime if its period has this many slots for each vote. */
const SLOTS_FOR_EACH_VOTE = 16

export interface CellContext {
  readonly math: Assembler
  readonly config: PassConfig
  /** The primes of the node's result, once it is rescaled. */
  readonly primes: number
  read(operand: Node, batch: Batch): Value[]
  layoutOf(node: Node): Layout
}

export function emitCells(node: NodeOf<CellKind>, batch: Batch, context: CellContext): Value[] {
  const { math, config, primes, read, layoutOf } = context
  const [from] = node.operands
  const classes = node.width
  const cell = cellSize(classes)
  const add = (left: Value, right: Value): Value => math.add(left, right)
  const lowered = (value: Value): Value => math.atMost(math.rescale(value), primes + 1)
  const ofCells = (among: Batch, gain: number, isWanted?: (cell: number) => boolean): Value => {
    const cells = cellsOf(from, config)
    const [logits] = read(from, cells.sourcesOf(among)[0])
    return math.multiplyConstant(lowered(logits), repeating(cells.selector(among, gain, isWanted)))
  }

  switch (node.kind) {
    case 'gather': {
      const batches = cellsOf(node, config)
        .sourcesOf(batch)
        .map((source) => read(from, source)[0])
      return [batches.reduceRight((later, own) => add(own, math.rotate(later, cell)))]
    }
    case 'alternate':
      return [0, 1].map((parity) => ofCells(batch, 1 / LOGIT_GAIN, (at) => at % 2 === parity))
    case 'cellMean': {
      const cells = cellsOf(from, config)
      const total = cells.batches
        .map((each) => ofCells(each, 1 / (from.samples as Samples).count))
        .reduce(add)
      return [rotateAndSum(math, math.rescale(total), cells.batches[0].count, cell)]
    }
    case 'pairLosses': {
      const { parts, batches } = layoutOf(from)
      const cells = parts[0].stride / cell
      const total = rotateAndSum(math, read(from, batches[0]).reduce(add), cells, cell)
      const offset = node.offset - (parts.length * cells - (classes - 1)) * node.padding
      // One more loss in every odd cell leaves the mask in the even ones.
      const offsets = tabulate(2 * cell, (slot) => offset + (slot < cell ? 0 : node.oneLoss))
      return [math.addConstant(math.rescale(total), repeating(offsets))]
    }
    case 'leads':
      return [
        leadsOver(math, read(from, batch).map(lowered), lowered(read(node.operands[1], batch)[0]), classes),
      ]
    case 'leadLosses':
      return [math.addNumber(rotateAndSum(math, read(from, batch)[0], classes - 1, 1), node.offset)]
    case 'pick': {
      const votes = lowered(read(from, batch)[0])
      // Once in each period of the result, or a client could average away the noise that conceals it.
      const period = math.period()
      const most = nextPowerOfTwo(from.operands[0].samples?.count ?? 1)
      const gain = Math.min(1, period / (SLOTS_FOR_EACH_VOTE * most))
      const selector = new Float64Array(period)
      for (const slot of node.slots) selector[slot] = gain
      const picked = math.rescale(math.multiplyConstant(votes, repeating(selector)))
      // A product with the integer 1, which only changes the scale.
      return [gain === 1 ? picked : math.multiplyNumber(picked, 1 / gain, picked.scale * gain)]
    }
  }
}
