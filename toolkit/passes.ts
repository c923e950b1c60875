// What each pass made of a network, for `veil compile --print-passes`.

import { keyName } from '../common/ckks/keys.js'
import { type Node, nodesOf } from '../engine/graph/graph.js'
import { printGraph } from '../engine/graph/print.js'
import type { Plan } from '../engine/model/model.js'
import { batchesOf, type Layout } from '../engine/passes/lay-out.js'
import type { Level } from '../engine/passes/place-levels.js'
import type { Planned } from '../engine/planner/index.js'
import type { PlanSummary } from './summary.js'

type Section = readonly [title: string, text: string]

export function describePasses({ model: { network }, calibration, planned }: PlanSummary): string {
  const activations = nodesOf(network).filter(({ kind }) => kind === 'elementwise')
  const rangeOf = (node: Node): string | undefined => {
    if (node === network)
      return `from ${calibration.logitRange.map((logit) => logit.toPrecision(3)).join(' to ')}`
    const magnitudes = calibration.magnitudes[activations.indexOf(node)]
    return magnitudes && `reads up to ±${magnitudes.reduce((a, b) => Math.max(a, b)).toPrecision(3)}`
  }
  const sections: Section[] = [
    ['import', printGraph(network)],
    ['calibrate', printGraph(network, rangeOf)],
    ...planned.flatMap(sectionsOf),
  ]
  return sections.map(([title, text]) => `== ${title}\n${text}`).join('\n\n')
}

function sectionsOf({ plan, lowering: { approximated, certified, layout, levels } }: Planned): Section[] {
  const sections: Section[] = [
    ['approximate', printGraph(approximated)],
    ['certify', printGraph(certified)],
    ['lay out', printGraph(certified, (node) => slotsOf(node, layout))],
    ['place levels', printGraph(certified, (node) => levelText(levels.get(node) as Level))],
    ['emit, interleave and assign keys', printProgram(plan)],
  ]
  return sections.map(([title, text]) => [`${plan.description.plan}: ${title}`, text])
}

function slotsOf(node: Node, layout: Layout): string {
  const pattern = layout.patterns.get(node)
  const ciphertexts = node.samples ? batchesOf(node.samples, layout).length : 1
  const where = pattern ? `, cycle ${pattern.cycle} in ${pattern.reach} of each ${pattern.stride} slots` : ''
  return `${ciphertexts} × ${layout.slots} slots${where}`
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
