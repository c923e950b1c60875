// Writes a transformer's operators.

import { tabulate } from '../../engine/math/vectors.js'
import type { Constant, Tile } from '../../engine/program/program.js'
import type { Assembler, Value } from '../circuits/assembler.js'
import { Attention } from '../circuits/attention.js'
import { inGroups } from '../circuits/lanes.js'
import { repeating } from '../circuits/repeating.js'
import { rotateAndSum } from '../circuits/rotate-and-combine.js'
import { rowSums } from '../circuits/row-sums.js'
import { multiplyTokens } from '../circuits/token-map.js'
import { type Graph, type Node, type NodeOf, readersOf } from '../graph/graph.js'
import type { TokenOperator } from '../graph/token-operators.js'
import { mapOfOneToken } from '../graph/tokens.js'
import type { Layout } from '../layout/layout.js'
import { runsOf, TOKEN_SLOTS, TokenGeometry, type TokenLayout } from '../layout/tokens.js'
import type { Layouts } from './lay-out.js'

/** The scores of a run that holds no head. Their exponentials are all but 0, so nothing grows there. */
const NO_HEAD = -0.9

export class TokenEmitter {
  private readonly geometry: TokenGeometry
  private readonly attention: Attention
  private readonly readers: ReadonlyMap<Node, Node[]>

  constructor(
    private readonly math: Assembler,
    private readonly layouts: Layouts,
    graph: Graph,
  ) {
    this.geometry = new TokenGeometry(graph)
    this.attention = new Attention(math, this.geometry)
    this.readers = readersOf(graph)
  }

  /** Writes a linear map of tokens, with the refresh that follows it. */
  linear(node: NodeOf<'linear'>, operands: readonly Value[][], refreshTo?: number): Value[] {
    if (!refreshTo) throw new Error('A map of tokens must be refreshed.')
    const { math } = this
    const tilesOf = (each: Node): readonly Tile[] => (this.layouts.get(each) as TokenLayout).parts
    const { matrices, bias } = mapOfOneToken(node.map, node.shape[0])
    const isAlike = ({ kind, width }: Node): boolean => kind === 'linear' && width === node.width
    const read = node.operands.map((from, at) => ({
      matrix: matrices[at],
      positions: tilesOf(from)[0].positions,
      parts: operands[at],
      sharers: (this.readers.get(from) as Node[]).filter(isAlike).length,
    }))
    return multiplyTokens(math, read, tilesOf(node)).map((part, at) => {
      const term: Constant = {
        kind: 'vector',
        values: bias,
        pattern: tilesOf(node)[at],
        padding: node.padding,
      }
      return math.refresh(math.addConstant(part, term), refreshTo)
    })
  }

  /** The operands are at the base scale, and at the level from which the node starts. */
  emit(node: Node & TokenOperator, operands: readonly Value[][]): Value[] {
    const { math, attention } = this
    const { block, blocks, lanes, scoreDepth, sharePart } = this.geometry
    const [x, other] = operands
    const [shares, ...roots] = operands[operands.length - 1].slice(sharePart)
    const layoutOf = (operand: number): Layout => this.layouts.get(node.operands[operand]) as Layout
    const groupsOf = (operand: number): Value[][] =>
      inGroups(operands[operand], runsOf(layoutOf(operand)).depth)
    switch (node.kind) {
      case 'tokens':
        return x
      case 'pool': {
        const first = repeating(tabulate(TOKEN_SLOTS, (slot) => Number(slot < block)))
        const weighted = (part: Value): Value =>
          node.of === 'first' ? math.multiplyConstant(part, first) : math.multiply(part, shares)
        return x.map((part) => rotateAndSum(math, weighted(part), blocks, block))
      }
      case 'scores':
        return groupsOf(0).flatMap((queries, group) => {
          const offsets = repeating(
            tabulate(block, (slot) => node.offsets[Math.floor((group * block + slot) / lanes)] ?? NO_HEAD),
          )
          return attention
            .scores(queries, groupsOf(1)[group], shares, node.gain)
            .map((part) => math.addConstant(part, offsets))
        })
      case 'masked':
        return x.map((part, at) => math.multiply(part, roots[at % scoreDepth]))
      case 'mix':
        return groupsOf(0).flatMap((weights, group) => attention.mix(weights, groupsOf(1)[group], node.gain))
      case 'rowSums':
        return rowSums(math, x, runsOf(layoutOf(0)), layoutOf(0).parts[0].stride, node)
      case 'scaleRows':
        return groupsOf(0).flatMap((parts, group) => parts.map((part) => math.multiply(part, other[group])))
      default:
        throw new Error(`${node.kind} must be approximated first.`)
    }
  }
}
