// The layout of a chain of dense layers, each in one ciphertext. It has the fewest diagonals, and needs no rotation
// to the right.
//
// The input and the first layer's outputs are the same for all samples, and repeat across the whole ciphertext with a
// power-of-two period. A later layer's output reads the run of slots that starts at its own and holds each input once.
// So each layer fills a shorter stretch of the block than the one before, and none reads past the block's end.

import { nextPowerOfTwo } from '../../engine/math/vectors.js'
import type { Window } from '../../engine/program/program.js'
import { type Graph, type Node, readersOf } from '../graph/graph.js'
import { firstLayerOf } from '../graph/network.js'
import { type DiagonalProduct, type Layout, ONE_BATCH } from './layout.js'
import { denseSchedule } from './schedule.js'

class WindowLayout implements Layout {
  readonly parts: readonly [Window]
  readonly batches = ONE_BATCH
  readonly rows = 1

  /** `repeats` says that the window fills the whole ciphertext, and not only its reach. */
  constructor(
    window: Window,
    private readonly repeats: boolean,
    private readonly babySteps: number,
  ) {
    this.parts = [window]
  }

  productFrom(operand: Layout): DiagonalProduct {
    const [[rows], [columns]] = [this.parts, operand.parts as readonly Window[]]
    const cycle = this.repeats ? Math.min(rows.cycle, columns.cycle) : columns.cycle
    const schedule = denseSchedule(cycle, this.babySteps)
    return { schedule, cycle, folds: columns.cycle / cycle, withinBlock: false, hopsOf: (step) => [step] }
  }

  describe(): string {
    const [{ cycle, reach, stride }] = this.parts
    return `a window of ${cycle}, in ${reach} of each ${stride} slots`
  }
}

/** Returns a function that gives the layout of the input and of each linear map of a chain. */
export function windowsOf(graph: Graph, stride: number, babySteps: number): (node: Node) => Layout {
  const reaches = reachesOf(graph)
  return (node) => {
    const [units, cycle, repeats] = [node.width, cycleOf(node), isShared(node)]
    const span = repeats ? { stride: cycle, reach: cycle } : { stride, reach: reaches.get(node) as number }
    return new WindowLayout({ units, cycle, ...span }, repeats, babySteps)
  }
}

/** The slots that one sample needs. */
export function leastStride(graph: Graph): number {
  return reachesOf(graph).get(firstLayerOf(graph)) as number
}

function isShared({ kind, operands }: Node): boolean {
  return kind === 'input' || (kind === 'linear' && operands[0].kind === 'input')
}

/** The slots in which a tensor's values come round once. */
function cycleOf(node: Node): number {
  if (isShared(node)) return nextPowerOfTwo(node.width)
  return node.kind === 'linear' || node.operands[0]?.width !== node.width
    ? node.width
    : cycleOf(node.operands[0])
}

/** The slots of a block that each tensor must fill for those that read it. */
function reachesOf(graph: Graph): Map<Node, number> {
  const reaches = new Map<Node, number>()
  for (const [node, readers] of [...readersOf(graph)].reverse()) {
    const cycle = cycleOf(node)
    // Pairs in cells read a tensor that repeats, so they ask for no room.
    const demands = readers
      .filter((reader) => !('classes' in reader))
      .map((reader) => (reaches.get(reader) as number) + (reader.kind === 'linear' ? cycle - 1 : 0))
    reaches.set(node, Math.max(cycle, ...demands))
  }
  return reaches
}
