// Merges each run of linear operators into one linear map, since a map costs a level whatever it holds. What comes out is
// a network as `graph/network.ts` has it. Each map keeps the shaped nodes that went into it, as its body.

import { largest } from '../../engine/math/vectors.js'
import { type AffineForm, formThrough, identityForm, readCounts } from '../graph/affine-form.js'
import {
  type Elementwise,
  elementwise,
  type Graph,
  linear,
  type Node,
  type NodeOf,
  node,
  nodesOf,
  readersOf,
  replaced,
  withOperands,
} from '../graph/graph.js'
import { applyElementwise } from '../graph/network.js'
import { isLinear } from '../graph/operators.js'
import { gather, indices } from '../graph/shape.js'
import { isTokenOperator } from '../graph/token-operators.js'
import { type Coordinates, GridTracker, gridOf, withRowsClosed } from '../layout/grid.js'
import { multiplex } from '../layout/multiplex.js'

/** The slots of a `light` ciphertext. A tensor is repacked if that takes fewer of these. */
const SLOTS = 2 ** 13

/** A tensor that is not computed yet: a linear function of nodes of the fused network. */
interface Pending {
  readonly form: AffineForm
  /** The same as shaped nodes, on a stand-in for each source. */
  readonly body: Node
  readonly coordinates?: Coordinates
}

/** `isFramed` is for a network that will be laid out in frames. */
export function fuse(graph: Graph, isFramed = false): Graph {
  return new Fusion(isFramed).networkOf(graph)
}

/** Where several maps read the input, an identity goes before them, so that smoothing has one place for its noise. */
export function withOneFirstLayer(network: Graph): Graph {
  const [input] = nodesOf(network)
  if (readersOf(network).get(input)?.length === 1) return network
  const { shape, grid } = input as NodeOf<'input'>
  const { map } = fuse(node({ kind: 'input', shape })) as NodeOf<'linear'>
  return replaced(network, input, linear([input], { ...map, grid }, { shape }))
}

class Fusion {
  private readonly grids = new GridTracker()
  private readonly standIns = new Map<Node, Node>()
  private readonly tensors = new Map<Node, Pending>()
  /**
   * For a tensor that is computed, its map, until an activation takes it. Each activation needs a map of its own to
   * scale.
   */
  private readonly spareMaps = new Map<Node, Node>()

  constructor(private readonly isFramed: boolean) {}

  networkOf(graph: Graph): Graph {
    for (const [each, readers] of readersOf(graph)) {
      const operands = each.operands.map((operand) => this.tensors.get(operand) as Pending)
      let tensor: Pending
      if (each.kind === 'elementwise') tensor = this.activation(each, operands[0])
      else if (each.kind === 'product') tensor = this.product(operands[0], operands[1])
      else if (isTokenOperator(each))
        tensor = this.reading(
          withOperands(
            each,
            operands.map((operand) => this.mapOf(operand, undefined)),
          ),
        )
      else if (isLinear(each)) tensor = this.through(each, operands)
      else tensor = this.isFramed ? this.image(each) : this.reading(each)
      // Fused with a mean over the image, a dense layer would repeat its weights for every pixel.
      const isCut =
        readers.some(({ kind }) => kind === 'elementwise' || kind === 'barrier') ||
        // What is normalised and also skips the layer would otherwise read every layer before it.
        (readers.length > 1 && readers.some(({ kind }) => kind === 'normalise')) ||
        (this.isFramed && each.kind === 'reduce')
      // A tensor that only copies and scales is as cheap to compute again as to read.
      const isCopy = (): boolean => readCounts(tensor.form).every((count) => count <= 1)
      this.tensors.set(each, isCut && !isCopy() ? this.computed(each, tensor) : tensor)
    }
    const output = this.tensors.get(graph) as Pending
    if (output.form.terms.size === 0) throw new Error('its output does not depend on its input')
    return this.mapOf(output, undefined)
  }

  private through(operator: Node, operands: readonly Pending[]): Pending {
    const located = operands.map(({ coordinates, form }) => ({
      coordinates,
      readCounts: () => readCounts(form),
    }))
    return {
      form: formThrough(
        operator,
        operands.map(({ form }) => form),
      ),
      body: withOperands(
        operator,
        operands.map(({ body }) => body),
      ),
      coordinates: this.grids.through(operator, located),
    }
  }

  /** Applies an operator that is not in the graph, and that only this pass needs. */
  private apply(operator: Parameters<typeof node>[0], ...operands: Pending[]): Pending {
    return this.through(node(operator, ...operands.map(({ body }) => body)), operands)
  }

  private image({ shape }: Node): Pending {
    const grid = this.grids.ofImage(shape)
    return this.reading(node({ kind: 'input', shape, grid }), grid)
  }

  private reading(source: Node, coordinates?: Coordinates): Pending {
    if (!this.standIns.has(source)) this.standIns.set(source, node({ kind: 'input', shape: source.shape }))
    return { form: identityForm(source), body: this.standIns.get(source) as Node, coordinates }
  }

  private mapOf({ form, body }: Pending, coordinates: Coordinates | undefined): NodeOf<'linear'> {
    const { bias } = form
    const [sources, matrices] = [[...form.terms.keys()], [...form.terms.values()]]
    const numbers = [bias, ...matrices.flatMap(({ weights, rowGains }) => [weights, rowGains])]
    if (!numbers.every((values) => values.every(Number.isFinite)))
      throw new Error('its weights hold NaN or infinity, or it divides by zero')
    const map = { matrices, bias, grid: gridOf(coordinates), body }
    return linear(sources, map, { shape: body.shape })
  }

  /**
   * Makes a tensor a map of its own. What reads it from now on reads that map's result, and does not compute it again.
   */
  private computed(original: Node, tensor: Pending): Pending {
    const units = variableUnits(tensor)
    const own = this.narrowed(tensor, units)
    let map = this.mapOf(own, own.coordinates)
    const closed = this.isFramed ? undefined : repackedAfterStride(map, own.coordinates)
    if (closed) map = this.mapOf(this.reading(map), closed)
    this.spareMaps.set(original, map)
    return this.widened(this.reading(map, closed ?? own.coordinates), units, tensor.body, tensor.form.bias)
  }

  private activation(
    { operands: [from], function: applied }: NodeOf<'elementwise'>,
    operand: Pending,
  ): Pending {
    const units = variableUnits(operand)
    const constants =
      units.length < from.width ? applyElementwise(applied, operand.form.bias) : operand.form.bias
    if (units.length === 0) return { ...operand, form: { terms: new Map(), bias: constants } }
    const own = this.narrowed(operand, units)
    const map = this.spareMaps.get(from) ?? this.mapOf(own, own.coordinates)
    this.spareMaps.delete(from)
    const result = this.reading(elementwise(map, onUnits(applied, units)), own.coordinates)
    return this.widened(result, units, operand.body, constants)
  }

  /** Only the units in which both factors depend on the input need a product of ciphertexts. */
  private product(left: Pending, right: Pending): Pending {
    const [leftCounts, rightCounts] = [readCounts(left.form), readCounts(right.form)]
    const all = indices(leftCounts.length)
    const units = all.filter((unit) => leftCounts[unit] > 0 && rightCounts[unit] > 0)
    const parts: Pending[] = []
    if (units.length > 0) {
      const factors = [left, right].map((factor) => this.narrowed(factor, units))
      // Both take the same slots: those of the one that is not broadcast.
      const { coordinates } = factors.find((factor) => gridOf(factor.coordinates)) ?? factors[0]
      const product = node({ kind: 'product' }, ...factors.map((factor) => this.mapOf(factor, coordinates)))
      parts.push(
        this.widened(this.reading(product, coordinates), units, left.body, new Float64Array(all.length)),
      )
    }
    if (units.length === all.length) return parts[0]
    const { shape } = left.body
    const timesConstant = (factor: Pending, other: Pending, applies: (unit: number) => boolean): Pending => {
      const sources = all.map((unit) => (applies(unit) ? unit : -1))
      const kept = this.apply({ kind: 'repack', sources, shape }, factor)
      return this.apply({ kind: 'scale', gain: { shape, values: other.form.bias } }, kept)
    }
    parts.push(timesConstant(left, right, (unit) => rightCounts[unit] === 0))
    parts.push(timesConstant(right, left, (unit) => rightCounts[unit] > 0 && leftCounts[unit] === 0))
    return this.apply({ kind: 'add' }, ...parts)
  }

  /** The tensor with just these units. */
  private narrowed(tensor: Pending, units: Int32Array): Pending {
    if (units.length === tensor.body.width) return tensor
    return this.apply({ kind: 'repack', sources: units, shape: [units.length] }, tensor)
  }

  /** Undoes `narrowed`: back to the shape of `like`, with `constants` in the units that were left out. */
  private widened(tensor: Pending, units: Int32Array, like: Node, constants: Float64Array): Pending {
    const { shape, width } = like
    if (units.length === width) return tensor
    const sources = new Int32Array(width).fill(-1)
    for (let at = 0; at < units.length; at++) sources[units[at]] = at
    const values = constants.map((value, unit) => (sources[unit] < 0 ? value : 0))
    return this.apply(
      { kind: 'bias', bias: { shape, values } },
      this.apply({ kind: 'repack', sources, shape }, tensor),
    )
  }
}

/**
 * The units that depend on the input. Padding, and the other samples of a fixed batch, are constants and take no slots.
 */
function variableUnits({ form }: Pending): Int32Array {
  const counts = readCounts(form)
  return indices(counts.length).filter((unit) => counts[unit] > 0)
}

function onUnits(applied: Elementwise, units: Int32Array): Elementwise {
  if (applied.kind !== 'powers') return applied
  return { ...applied, coefficients: applied.coefficients.map((terms) => gather(terms, units)) }
}

/**
 * Coordinates with a stride's gaps closed, if that saves whole ciphertexts. It costs a level, and pays when there are
 * too few channels to fill the gaps.
 */
function repackedAfterStride(
  { map: { grid }, shape }: NodeOf<'linear'>,
  coordinates: Coordinates | undefined,
): Coordinates | undefined {
  if (!grid || !coordinates || largest(grid.sites) < SLOTS) return undefined
  const closed = withRowsClosed(coordinates, shape)
  const closedGrid = gridOf(closed)
  const ciphertexts = (positions: Int32Array): number => Math.floor(largest(positions) / SLOTS)
  return closedGrid && ciphertexts(multiplex(closedGrid)) < ciphertexts(multiplex(grid)) ? closed : undefined
}
