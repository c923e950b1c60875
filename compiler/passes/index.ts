// The passes in their order, from a compiled network and a config to a circuit. `assignKeys` makes that a program.

import { sum } from '../../engine/math/vectors.js'
import { argmaxOf } from '../circuits/argmax.js'
import type { Circuit } from '../circuits/assembler.js'
import { certify } from '../circuits/phoenix.js'
import { certifyAgainstRivals } from '../circuits/rivals.js'
import type { Graph, Node } from '../graph/graph.js'
import { ciphertextsIn, type Layout } from '../layout/layout.js'
import { condition } from './condition.js'
import type { PassConfig } from './config.js'
import { cutRefreshes } from './cut-refreshes.js'
import { emit } from './emit.js'
import { interleave } from './interleave.js'
import { type Layouts, layOut } from './lay-out.js'
import { depthOf, type Levels, placeLevels } from './place-levels.js'

/** Where each tensor lies and at which level. It is quick to make, whatever the program will cost. */
export interface LaidOutGraph {
  readonly conditioned: Graph
  readonly certified: Graph
  readonly layouts: Layouts
  readonly levels: Levels
}

/** What each pass made. */
export interface LoweredGraph extends LaidOutGraph {
  readonly circuit: Circuit
}

export function lower(
  network: Graph,
  config: PassConfig,
  laidOut = layOutAndLevel(network, config),
): LoweredGraph {
  return { ...laidOut, circuit: circuitOf(laidOut.certified, config, laidOut) }
}

export function layOutAndLevel(network: Graph, config: PassConfig): LaidOutGraph {
  const conditioned = condition(network, config)
  const certified = answerGraphOf(conditioned, config)
  return { conditioned, certified, ...slotsAndLevels(certified, config) }
}

/** The network with what the server makes of its logits: a verdict, a class, or nothing more. */
export function answerGraphOf(
  network: Graph,
  { smoothing, argmax }: Pick<PassConfig, 'smoothing' | 'argmax'>,
): Graph {
  if (!smoothing) return argmax ? argmaxOf(network, argmax) : network
  const { certificate, comparison } = smoothing
  const { rivalry } = comparison
  return rivalry
    ? certifyAgainstRivals(network, certificate, comparison, rivalry)
    : certify(network, certificate, comparison)
}

export function circuitOf(
  graph: Graph,
  config: PassConfig,
  { layouts, levels } = slotsAndLevels(graph, config),
): Circuit {
  return scheduled(emit(graph, layouts, levels, config), config)
}

/** Puts a circuit in the order in which it runs, with its refreshes cut as they travel. */
export function scheduled(
  circuit: Circuit,
  { parameters, refresh }: Pick<PassConfig, 'parameters' | 'refresh'>,
): Circuit {
  const ordered = interleave(circuit)
  return refresh ? cutRefreshes(ordered, parameters, refresh) : ordered
}

export function ciphertextsOf(node: Node, { layouts }: LaidOutGraph): number {
  return ciphertextsIn(layouts.get(node) as Layout)
}

/** The ciphertexts that are refreshed, and those that go through a polynomial. */
export function ciphertextCounts(laidOut: LaidOutGraph): { refreshes: number; polynomials: number } {
  const { levels } = laidOut
  const count = (applies: (node: Node) => unknown): number =>
    sum([...levels.keys()].filter(applies).map((node) => ciphertextsOf(node, laidOut)))
  return {
    refreshes: count((node) => levels.get(node)?.refreshTo),
    polynomials: count((node) => node.kind === 'elementwise' && depthOf(node) > 0),
  }
}

function slotsAndLevels(graph: Graph, config: PassConfig): Pick<LaidOutGraph, 'layouts' | 'levels'> {
  return {
    layouts: layOut(graph, config),
    levels: placeLevels(graph, config.resultPrimes, config.refresh),
  }
}
