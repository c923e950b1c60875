// Where a transformer's tensors lie. Each token has a block of slots in every ciphertext, and all blocks are alike. So a
// diagonal of weights repeats with the block and takes kilobytes, and a rotation by whole blocks goes round the tokens.
//
// For attention a block is cut into runs of *lanes*, one run for each head of a *group*. A head's channels, or its scores,
// fill its run in as many ciphertexts as they need.

import { ROOT_CHANNEL, SHARE_CHANNEL } from '../../common/encoder/mask.js'
import { largest, leastBy, nextPowerOfTwo } from '../../engine/math/vectors.js'
import type { Tile } from '../../engine/program/program.js'
import { type Graph, type Node, nodesOf, readersOf } from '../graph/graph.js'
import { indices } from '../graph/shape.js'
import { tokensOf } from '../graph/tokens.js'
import { type DiagonalProduct, type Layout, ONE_BATCH } from './layout.js'
import { TileLayout } from './tile.js'

/** The slots of a `light` ciphertext. A transformer is too deep for any other plan. */
export const TOKEN_SLOTS = 2 ** 13
/** Fewer blocks would only make each diagonal longer. */
const LEAST_BLOCKS = 8

/** The slots of one token. Blocks past the last token hold copies of it, which the mask leaves out. */
export function blockFor(tokens: number): number {
  return TOKEN_SLOTS / Math.max(LEAST_BLOCKS, nextPowerOfTwo(tokens))
}

/** A row is summed over a run of `lanes` slots, in each of `depth` ciphertexts that follow one another. */
export interface Runs {
  readonly lanes: number
  readonly depth: number
  /** The rows of one token. */
  readonly count: number
}

export class TokenLayout implements Layout {
  readonly parts: readonly Tile[]
  readonly batches = ONE_BATCH
  readonly rows = 1

  /** `positions` are those of one token's units. */
  constructor(
    positions: Int32Array,
    readonly block: number,
    readonly runs: Runs,
    parts = Math.floor(largest(positions) / block) + 1,
  ) {
    this.parts = Array.from({ length: parts }, (_, part) => ({ positions, stride: block, part }))
  }

  productFrom(): DiagonalProduct {
    throw new Error('A map of tokens has a circuit of its own.')
  }

  describe(): string {
    return `${this.parts.length} × ${TOKEN_SLOTS / this.block} tokens × ${this.block} slots`
  }
}

/** How a layout's rows are summed. A pooled tensor is one row, in tiles. */
export function runsOf(layout: Layout): Runs {
  const { parts } = layout
  return layout instanceof TokenLayout
    ? layout.runs
    : { lanes: parts[0].stride, depth: parts.length, count: 1 }
}

export class TokenGeometry {
  readonly tokens: number
  readonly block: number
  readonly blocks: number
  /** The lanes of each head's run. It is the same in every layer, since the client packs the mask for it. */
  readonly lanes: number
  /** The ciphertexts of one group's scores. */
  readonly scoreDepth: number
  /** The input's ciphertexts are the embeddings, the shares, and then the roots as the scores lie. */
  readonly input: TokenLayout
  readonly sharePart: number
  private readonly inputWidth: number

  constructor(private readonly graph: Graph) {
    ;[this.tokens, this.inputWidth] = (tokensOf(graph) as Node).shape
    this.block = blockFor(this.tokens)
    this.blocks = TOKEN_SLOTS / this.block
    const mix = nodesOf(graph).find((each) => each.kind === 'mix')
    this.lanes = mix ? this.cheapestLanes(mix.heads, mix.shape[1] / mix.heads) : 1
    this.scoreDepth = mix ? this.blocks / this.lanes : 0
    const { parts, runs } = this.dense(this.inputWidth + SHARE_CHANNEL)
    this.sharePart = parts.length
    const positions = Int32Array.of(
      ...parts[0].positions,
      ...[0, 1].map((k) => (parts.length + k) * this.block),
    )
    this.input = new TokenLayout(positions, this.block, runs, parts.length + 1 + this.scoreDepth)
  }

  /** The block whose key a query meets in this lane of this ciphertext of its scores. */
  keyAt(query: number, part: number, lane: number): number {
    return (query + (this.lanes - 1 - lane) * this.scoreDepth + part) % this.blocks
  }

  /** For each slot of the input's ciphertexts, its feature or −1. */
  slotFeatures(): number[] {
    const { tokens, block, inputWidth, sharePart } = this
    const channels = new Int32Array(sharePart * block).fill(-1)
    for (const [channel, position] of this.input.parts[0].positions.entries()) channels[position] = channel
    const ofMask = (token: number, channel: number): number =>
      token < tokens ? (token + 1) * inputWidth + channel : -1
    return Array.from({ length: this.input.parts.length * TOKEN_SLOTS }, (_, slot) => {
      const [part, token] = [Math.floor(slot / TOKEN_SLOTS), Math.floor((slot % TOKEN_SLOTS) / block)]
      if (part === sharePart) return ofMask(token, SHARE_CHANNEL)
      if (part > sharePart)
        return ofMask(this.keyAt(token, part - sharePart - 1, slot % this.lanes), ROOT_CHANNEL)
      const channel = channels[part * block + (slot % block)]
      return channel < 0 ? -1 : Math.min(token, tokens - 1) * inputWidth + channel
    })
  }

  /** The layout of every tensor that has a row for each token, and of what pools one. */
  layouts(): Map<Node, Layout> {
    const layouts = new Map<Node, Layout>()
    for (const [node, readers] of readersOf(this.graph)) {
      const layout = this.layoutOf(node, readers, layouts.get(node.operands[0]))
      if (layout) layouts.set(node, layout)
    }
    return layouts
  }

  private layoutOf(node: Node, readers: readonly Node[], from: Layout | undefined): Layout | undefined {
    if (node.kind === 'input') return this.input
    if (!(from instanceof TokenLayout)) return undefined
    const width = node.width / this.tokens
    // A linear map can read any layout, and at most one reader is anything else.
    const reader = readers.find(({ kind }) => kind !== 'linear')
    switch (node.kind) {
      case 'linear':
        if (reader?.kind === 'scores' || reader?.kind === 'mix')
          return this.byHeads(reader.heads, width / reader.heads)
        if (reader?.kind === 'elementwise' && reader.function.kind === 'banded')
          return this.byBands(reader.function.bands)
        return this.dense(width)
      case 'scores':
        return this.byHeads(node.heads, this.blocks)
      case 'mix':
        return this.byHeads(node.heads, width / node.heads)
      case 'rowSums': {
        const positions = indices(from.runs.count).map((row) => row * from.runs.lanes)
        return new TokenLayout(positions, this.block, { ...from.runs, depth: 1 })
      }
      case 'pool':
        // Every block holds the same, so the slots repeat as a tile's do.
        return new TileLayout(from.parts[0].positions, this.block)
      default:
        return from
    }
  }

  /**
   * A layout with the channels in order. The parts are equally full, since a pair of them takes a diagonal for each
   * slot that either uses.
   */
  private dense(width: number): TokenLayout {
    const each = Math.ceil(width / Math.ceil(width / this.block))
    return this.byBands(indices(width).map((channel) => Math.floor(channel / each)))
  }

  /** A layout with a ciphertext for each band. */
  private byBands(bands: Int32Array): TokenLayout {
    const filled = new Int32Array(largest(bands) + 1)
    const positions = bands.map((band) => band * this.block + filled[band]++)
    const runs = { lanes: nextPowerOfTwo(largest(filled)), depth: filled.length, count: 1 }
    return new TokenLayout(positions, this.block, runs)
  }

  private byHeads(heads: number, size: number): TokenLayout {
    const { block, lanes } = this
    const [inGroup, depth] = [block / lanes, Math.ceil(size / lanes)]
    const positions = indices(heads * size).map((unit) => {
      const [head, own] = [Math.floor(unit / size), unit % size]
      const part = Math.floor(head / inGroup) * depth + Math.floor(own / lanes)
      return part * block + (head % inGroup) * lanes + (own % lanes)
    })
    return new TokenLayout(positions, block, { lanes, depth, count: heads })
  }

  /** The number of lanes with the fewest refreshes, and then the fewest lanes, which take the fewest rotations. */
  private cheapestLanes(heads: number, size: number): number {
    const options = [...indices(Math.log2(Math.min(this.block, this.blocks)) + 1)].map((bits) => 2 ** bits)
    // A layer refreshes q, k, v and their mix once, the scores about twice, and their sums about three times.
    const refreshes = (lanes: number): number =>
      Math.ceil((heads * lanes) / this.block) * (4 * Math.ceil(size / lanes) + (2 * this.blocks) / lanes + 3)
    return leastBy(options, refreshes)
  }
}
