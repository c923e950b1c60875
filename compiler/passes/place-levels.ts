// Gives every tensor its level, and places the refreshes. It works back from the result, so each tensor has no more
// primes than what follows it spends, and a refresh comes only where one more stretch would not fit, or would rotate at a
// level that the keys do not serve. That takes the fewest refreshes.

import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import { guardedDepth } from '../circuits/guard.js'
import { polynomialDepth } from '../circuits/polynomial.js'
import { type Graph, type Node, readersOf } from '../graph/graph.js'
import type { RefreshLimits } from './config.js'

/** A transformer's operators that rotate. */
const ACROSS_TOKENS = ['scores', 'mix', 'rowSums', 'pool']

export interface Level {
  /** The primes that the tensor must have once it is rescaled. */
  readonly primes: number
  /** The primes to which the client then lifts it, if it does. */
  readonly refreshTo?: number
}

export type Levels = ReadonlyMap<Node, Level>

/**
 * Without `limits`, nothing is refreshed. A stretch that no refresh can cut may still pass them: check with
 * `highestLevel`.
 */
export function placeLevels(graph: Graph, resultPrimes: number, limits?: RefreshLimits): Levels {
  const { mostPrimes = Number.POSITIVE_INFINITY, rotationPrimes = Number.POSITIVE_INFINITY } = limits ?? {}
  const readers = readersOf(graph)
  const readersOfNode = (node: Node): Node[] => readers.get(node) as Node[]
  const mayRefresh = (node: Node): boolean => isRefreshable(node, readersOfNode(node))
  // A refreshed value is at the base scale, and raising it to be rotated takes a prime.
  const surcharge = (node: Node): number => Number(readersOfNode(node).some(rotatesItsOperand))

  /** The most primes that a tensor can have, if the last place before it that could be refreshed is. */
  const ceilings = new Map<Node, number>()
  for (const node of readers.keys()) {
    const before = node.operands.map((from) =>
      mayRefresh(from) ? mostPrimes - surcharge(from) : (ceilings.get(from) as number),
    )
    const ceiling = Math.min(mostPrimes, ...before) - depthOf(node)
    ceilings.set(node, rotatesItsResult(node) ? Math.min(ceiling, rotationPrimes - 1) : ceiling)
  }

  const levels = new Map<Node, Level>()
  for (const node of [...readers.keys()].reverse()) {
    const demands = readersOfNode(node).map(
      (reader) => (levels.get(reader) as Level).primes + depthOf(reader),
    )
    const primes = Math.max(resultPrimes, ...demands)
    const isCut = mayRefresh(node) && primes > Math.max(REFRESH_PRIMES, ceilings.get(node) as number)
    levels.set(node, isCut ? { primes: REFRESH_PRIMES, refreshTo: primes + surcharge(node) } : { primes })
  }
  return levels
}

/** Whether a node rotates a product, which has one prime more than its result. */
function rotatesItsResult({ kind }: Node): boolean {
  return ['linear', 'mean', 'count', 'score', 'leads', 'pairLosses', 'leadLosses', ...ACROSS_TOKENS].includes(
    kind,
  )
}

/** For each node of a network, the levels that linear maps spend on it before a refresh can come, or the result. */
export function levelsBeforeRefresh(network: Graph): Map<Node, number> {
  const readers = readersOf(network)
  const levels = new Map<Node, number>()
  for (const [node, own] of [...readers].reverse()) {
    const spent = own.map((reader) => depthOf(reader) + (levels.get(reader) as number))
    levels.set(node, isRefreshable(node, own) ? 0 : Math.max(0, ...spent))
  }
  return levels
}

export function highestLevel(levels: Levels): number {
  return Math.max(...[...levels.values()].map(({ primes, refreshTo = 0 }) => Math.max(primes, refreshTo)))
}

/** The levels that a node spends, the rescaling of its result included. */
export function depthOf(node: Node): number {
  switch (node.kind) {
    case 'linear':
    case 'mean':
    case 'alternate':
    case 'cellMean':
    case 'leads':
    case 'pick':
    case 'masked':
    case 'rowSums':
    case 'scaleRows':
    case 'pool':
      return 1
    case 'scores':
    case 'mix':
      return 2
    case 'product':
      return node.operands.length - 1
    // The mask's selector costs a level when the factors are a power of two. Votes must meet it, so they allow for it.
    case 'winner':
    case 'mask':
      return Math.ceil(Math.log2(node.operands[0].width / node.width + 1))
    case 'elementwise': {
      const applied = node.function
      if (applied.kind === 'banded') return Math.max(...applied.series.map(guardedDepth))
      if (applied.kind === 'chebyshev')
        return applied.isGuarded ? guardedDepth(applied.series) : polynomialDepth(applied.series.length - 1)
      return applied.kind === 'powers' ? applied.coefficients.length - (applied.monic ? 2 : 1) : 0
    }
    default:
      return 0
  }
}

/**
 * Whether a node's result may be refreshed. Only small values are, whose masked coefficients all but never wrap. And a
 * reader must go on to multiply them, so that a wrap that does happen outgrows the modulus, which the client notices.
 */
function isRefreshable(node: Node, readers: readonly Node[]): boolean {
  if (node.kind === 'input') return false
  if ([...ACROSS_TOKENS, 'scaleRows'].includes(node.kind)) return true
  const isMultiplied = (reader: Node): boolean =>
    rotatesItsOperand(reader) ||
    ['alternate', 'cellMean', 'pick'].includes(reader.kind) ||
    // A square, or the test of two classes' votes, which the keys cannot count at a higher level.
    (reader.kind === 'product' &&
      (reader.operands[1] === reader.operands[0] || node.operands[0]?.kind === 'count')) ||
    (reader.kind === 'elementwise' && reader.function.kind !== 'shift') ||
    (node.kind === 'linear' && ['linear', 'product', 'add', 'mean', ...ACROSS_TOKENS].includes(reader.kind))
  return readers.some(isMultiplied)
}

function rotatesItsOperand({ kind }: Node): boolean {
  return kind === 'winner' || kind === 'mask'
}
