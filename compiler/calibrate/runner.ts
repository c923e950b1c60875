// Runs networks on many inputs, with ONNX Runtime for their large linear maps.

import { createSession } from '../../common/onnx/runtime.js'
import { type Addon, loadAddon } from '../../engine/evaluators/native/addon.js'
import { type Matrix, multiplyCount, multiplyVector } from '../../engine/math/matrix.js'
import { sum } from '../../engine/math/vectors.js'
import { type Affine, type Body, type Node, nodesOf } from '../graph/graph.js'
import { applyNode, guarded, layersOf, type PlainNetwork, type Watch } from '../graph/network.js'
import { multipliesIn } from '../graph/operators.js'
import { tokensOf } from '../graph/tokens.js'
import { hasLargeBlocks, multiplyBlocks } from '../math/blocks.js'
import { lookUpSeries } from '../math/chebyshev.js'
import { exportBlocks, exportBody } from './export.js'

/** A smaller map takes less time in JavaScript than a call to ONNX Runtime does. */
const LEAST_MULTIPLIES = 2 ** 16
/** So does one that only picks and adds a few values for each unit, as max pooling's do. */
const LEAST_MULTIPLIES_PER_UNIT = 6

/** A longer series is quicker to look up than to evaluate. The stages of a step are shorter, and need every digit. */
const LEAST_TABLE_TERMS = 16

type Session = Awaited<ReturnType<typeof createSession>>

/** A network and its approximations have the same bodies, so one runner serves them all. */
export class Runner {
  private readonly sessions = new Map<Node | Matrix['weights'], Session>()

  private constructor(private readonly blockDots?: Addon['blockDots']) {}

  /** A transformer's maps, and a large image network's, are dense blocks, which the add-on multiplies several times as fast. */
  private static async onAddon(network: Node): Promise<Runner | undefined> {
    const isLarge =
      tokensOf(network) || layersOf(network).some(({ map }) => map.matrices.some(hasLargeBlocks))
    const addon = isLarge ? await loadAddon().catch(() => undefined) : undefined
    return addon && new Runner(addon.blockDots)
  }

  static async open(network: Node): Promise<Runner> {
    const native = await Runner.onAddon(network)
    if (native) return native
    const runner = new Runner()
    for (const node of nodesOf(network)) {
      const body = node.kind === 'linear' ? bodyWorthExporting(node.map) : undefined
      const bytes = body && exportBody(body)
      if (bytes) runner.sessions.set(body.output, await createSession({ bytes }))
    }
    return runner
  }

  /** For a stored network, whose maps have only their matrices. A small network keeps its doubles throughout. */
  static async onBlocks(network: Node): Promise<Runner> {
    const native = await Runner.onAddon(network)
    if (native) return native
    const runner = new Runner()
    const large = layersOf(network).flatMap(({ map }) => map.matrices.filter(hasLargeBlocks))
    // Equal weights are stored once, even if they serve other rows.
    const isOwn = (matrix: Matrix): boolean =>
      large.every(
        ({ weights, rows, offsets }) =>
          weights !== matrix.weights || (rows === matrix.rows && offsets === matrix.offsets),
      )
    for (const matrix of large.filter(isOwn))
      runner.sessions.set(matrix.weights, await createSession({ bytes: exportBlocks(matrix) }))
    return runner
  }

  async logits(network: PlainNetwork, input: ArrayLike<number>): Promise<Float64Array> {
    return this.logitsAfter(network, await this.firstLayer(network, input))
  }

  async firstLayer({ first }: PlainNetwork, input: ArrayLike<number>): Promise<Float64Array> {
    return this.apply(first, [input instanceof Float64Array ? input : new Float64Array(input)])
  }

  /** As `PlainNetwork.logitsAfter`. */
  async logitsAfter(network: PlainNetwork, first: Float64Array, watch?: Watch): Promise<Float64Array> {
    if (this.sessions.size === 0 && !this.blockDots) return network.logitsAfter(first, watch)
    const values = [first]
    watch?.(network.first, first)
    for (const { node, operands } of network.later) {
      const given = this.apply(
        node,
        operands.map((operand) => values[operand]),
      )
      const result = given instanceof Promise ? await given : given
      if (node.kind === 'linear') watch?.(node, result)
      values.push(result)
    }
    return values[values.length - 1]
  }

  async close(): Promise<void> {
    for (const { session } of this.sessions.values()) await session.release()
  }

  private apply(node: Node, operands: readonly Float64Array[]): Float64Array | Promise<Float64Array> {
    if (
      node.kind === 'elementwise' &&
      node.function.kind === 'chebyshev' &&
      node.function.series.length > LEAST_TABLE_TERMS
    )
      return guarded(node.function, operands[0], lookUpSeries(node.function.series, operands[0]))
    if (node.kind !== 'linear') return applyNode(node, operands)
    const { map } = node
    if (this.blockDots) {
      const result = map.bias.slice()
      for (const [at, matrix] of map.matrices.entries()) {
        if (hasLongRows(matrix)) multiplyBlocks(matrix, operands[at], result, this.blockDots)
        else multiplyVector(matrix, operands[at], result)
      }
      return result
    }
    const session = map.body && this.sessions.get(map.body.output)
    if (session) return runBody(session, map, operands)
    return map.matrices.some(({ weights }) => this.sessions.has(weights))
      ? this.byBlocks(map, operands)
      : applyNode(node, operands)
  }

  private async byBlocks(
    { matrices, bias }: Affine,
    operands: readonly Float64Array[],
  ): Promise<Float64Array> {
    const result = bias.slice()
    for (const [at, matrix] of matrices.entries()) {
      const session = hasLargeBlocks(matrix) && this.sessions.get(matrix.weights)
      if (!session) multiplyVector(matrix, operands[at], result)
      else addScaled(result, matrix.rowGains, await run(session, [matrix], [operands[at]]))
    }
    return result
  }
}

function hasLongRows(matrix: Matrix): boolean {
  return multiplyCount(matrix) >= LEAST_MULTIPLIES_PER_UNIT * matrix.rowGains.length
}

/** The body of a fixed batch would compute every sample of it, where the map has only one. */
function bodyWorthExporting({ matrices, bias, body }: Affine): Body | undefined {
  const multiplies = sum(matrices.map(multiplyCount))
  if (!body || multiplies < Math.max(LEAST_MULTIPLIES, LEAST_MULTIPLIES_PER_UNIT * bias.length))
    return undefined
  return sum(nodesOf(body.output).map(multipliesIn)) < 4 * multiplies ? body : undefined
}

async function runBody(
  session: Session,
  { matrices, bias, body }: Affine,
  operands: readonly Float64Array[],
): Promise<Float64Array> {
  const { inputs, gains } = body as Body
  return addScaled(bias.slice(), gains, await run(session, matrices, operands, inputs))
}

/** Each operand goes in times its matrix's column gains, and flat unless it has a node. */
async function run(
  { session, Tensor }: Session,
  matrices: readonly Matrix[],
  operands: readonly Float64Array[],
  inputs?: readonly Node[],
): Promise<Float32Array> {
  const feeds = operands.map((values, at) => {
    const { columnGains } = matrices[at]
    const scaled = new Float32Array(values.length)
    for (let unit = 0; unit < scaled.length; unit++) scaled[unit] = values[unit] * columnGains[unit]
    return [session.inputNames[at], new Tensor('float32', scaled, inputs?.[at].shape ?? [scaled.length])]
  })
  const [{ data }] = Object.values(await session.run(Object.fromEntries(feeds)))
  return data as Float32Array
}

function addScaled(total: Float64Array, gains: Float64Array, values: Float32Array): Float64Array {
  for (let unit = 0; unit < total.length; unit++) total[unit] += values[unit] * gains[unit]
  return total
}

/** One at a time, since a session runs one input at a time, and all at once would hold every input's tensors. */
export async function inTurn<Item, Result>(
  items: readonly Item[],
  run: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = []
  for (const item of items) results.push(await run(item, results.length))
  return results
}
