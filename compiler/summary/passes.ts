// What each pass made of a network, for `veil compile --print-passes`.

import { keyName } from '../../common/ckks/keys.js'
import { largest } from '../../engine/math/vectors.js'
import type { Plan } from '../../engine/model/model.js'
import { magnitudesOf } from '../fit/domain.js'
import type { Graph, Node } from '../graph/graph.js'
import { printGraph } from '../graph/print.js'
import type { Level } from '../passes/place-levels.js'
import type { Planned } from '../plan/plan.js'
import type { PlanSummary } from './summary.js'

type Section = readonly [title: string, text: string]

/** `imported` is the graph before it was fused. */
export function describePasses(
  imported: Graph,
  { model: { original, network }, ranges, planned }: PlanSummary,
): string {
  const rangeOf = (node: Node): string | undefined => {
    const extent = ranges.extents.get(node)
    return extent && `up to ±${largest(magnitudesOf(extent)).toPrecision(3)}`
  }
  const sections: Section[] = [
    ['import', printGraph(imported)],
    ['fuse', printGraph(original)],
    ['calibrate', printGraph(original, rangeOf)],
    ['approximate', printGraph(network)],
    ...planned.flatMap(sectionsOf),
  ]
  return sections.map(([title, text]) => `== ${title}\n${text}`).join('\n\n')
}

function sectionsOf({ plan, lowered: { conditioned, certified, layouts, levels } }: Planned): Section[] {
  const sections: Section[] = [
    ['condition', printGraph(conditioned)],
    ['certify', printGraph(certified)],
    ['lay out', printGraph(certified, (node) => layouts.get(node)?.describe())],
    ['place levels', printGraph(certified, (node) => levelText(levels.get(node) as Level))],
    ['emit, interleave and assign keys', printProgram(plan)],
  ]
  return sections.map(([title, text]) => [`${plan.description.plan}: ${title}`, text])
}

function levelText({ primes, refreshTo }: Level): string {
  return `${primes} primes${refreshTo ? `, refreshed to ${refreshTo}` : ''}`
}

function printProgram({ program, description }: Plan): string {
  const lines = program.instructions.map((instruction, position) => {
    const { op, operands, primes, scale } = instruction
    const key =
      'key' in instruction ? ` with key ${keyName(description.encryption.keys[instruction.key])}` : ''
    const statement = `%${position} = ${op}${operands.map((operand) => ` %${operand}`).join(',')}${key}`
    return `${statement.padEnd(72)} ${primes} primes, scale 2^${Math.log2(scale).toFixed(1)}`
  })
  return lines.join('\n')
}
