// Writes each node as operations on ciphertexts, through the circuits. It goes depth first, so that one ciphertext of
// samples is finished before the next is begun.

import { slotCount } from '../../common/ckks/parameters.js'
import { Assembler, type Draft, type Value } from '../circuits/assembler.js'
import { multiplyMatrix } from '../circuits/linear.js'
import { horner, oddPolynomial } from '../circuits/polynomial.js'
import { selectorOffset, windowProduct, windowSum } from '../circuits/windows.js'
import { type Graph, type Node, type NodeOf, nodesOf, type Samples } from '../graph/graph.js'
import type { Constant, Pattern, Stage } from '../program/program.js'
import { type Batch, batchesOf, classSlots, type Layout } from './lay-out.js'
import { depthOf, type Level, type Levels } from './place-levels.js'
import type { Recipe } from './recipe.js'

type Settings = Pick<Recipe, 'parameters' | 'uploadPeriod' | 'babySteps'> & {
  readonly packing: { scale: number }
}

/** Tensors of a single row have one ciphertext. */
const ONLY: Batch = { first: 0, count: 1, afterMean: false }

export function emit(graph: Graph, layout: Layout, levels: Levels, settings: Settings): Draft {
  return new Emitter(layout, levels, settings).draftOf(graph)
}

class Emitter {
  private readonly math: Assembler
  private readonly values = new Map<Node, Map<string, Value>>()

  constructor(
    private readonly layout: Layout,
    private readonly levels: Levels,
    private readonly settings: Settings,
  ) {
    this.math = new Assembler(settings.parameters)
  }

  /** Of a graph that ends in samples, the first ciphertext. */
  draftOf(graph: Graph): Draft {
    const { math } = this
    const result = math.rescale(this.emitted(graph, this.batchesOf(graph)[0]))
    const noise = nodesOf(graph).find((node) => node.kind === 'noise')
    return math.finish(result, noise && { weights: math.array(noise.through.weights), units: noise.width })
  }

  private emitted(node: Node, among: Batch): Value {
    const batch = node.samples ? among : ONLY
    const values = this.values.get(node) ?? new Map<string, Value>()
    const name = `${batch.first} ${batch.afterMean}`
    if (!values.has(name)) {
      const { refreshTo } = this.levelOf(node)
      const value = this.compute(node, batch)
      this.values.set(node, values.set(name, refreshTo ? this.math.refresh(value, refreshTo) : value))
    }
    return values.get(name) as Value
  }

  private compute(node: Node, batch: Batch): Value {
    const { math, settings } = this
    const [from] = node.operands
    const read = (operand = from, among = batch): Value => {
      const value = this.emitted(operand, among)
      math.stage = stageOf(node) ?? math.stage
      return value
    }
    switch (node.kind) {
      case 'input':
        return math.input(this.levelOf(node).primes, settings.packing.scale, settings.uploadPeriod)
      case 'linear':
        return this.linear(node, read())
      case 'elementwise':
        return this.elementwise(node, read())
      case 'add':
        return this.addNoise(read(), node.operands[1], batch)
      case 'winner':
        return windowProduct(math, math.raise(read()), from.width / node.width)
      case 'mask':
        return this.mask(node, read(from, this.batchesOf(from)[0]))
      case 'score':
        return windowSum(math, read(), from.width / node.width, 1)
      case 'count':
        return this.sumOverSamples(from, (among) => read(from, among))
      case 'mean':
        return this.sumOverSamples(from, (among) =>
          math.multiplyNumber(read(from, among), 1 / (from.samples as Samples).count),
        )
      case 'product':
        // Rescaling a squared mask would bring back the noise that squaring removed, so that waits for the end.
        return node.operands
          .map((factor) => math.rescale(read(factor)))
          .reduce((product, factor) => math.multiply(product, factor))
      default:
        throw new Error(`A ${node.kind} node is in the clear, and can only be added.`)
    }
  }

  private linear(node: NodeOf<'linear'>, operand: Value): Value {
    const { math } = this
    const { parameters, babySteps, uploadPeriod } = this.settings
    const [from] = node.operands
    const [rows, columns] = [this.patternOf(node), this.patternOf(from)]
    const isFirst = from.kind === 'input'
    // The first layer's outputs repeat everywhere, so a cycle of diagonals and a sum of their copies covers the input.
    const count = isFirst ? Math.min(rows.cycle, columns.cycle) : columns.cycle
    // The trace removes the noise that a short upload leaves. It must come before any rescaling, and adds up copies.
    const copies = isFirst ? slotCount(parameters) / uploadPeriod : 1
    const weights = math.array(node.map.weights)
    const diagonals = { kind: 'diagonals', weights, rows, columns, gain: 1 / copies } as const
    const partial = multiplyMatrix(math, operand, diagonals, count, babySteps)
    const traced = windowSum(
      math,
      windowSum(math, partial, columns.cycle / count, count),
      copies,
      uploadPeriod,
    )
    return math.addConstant(math.rescale(traced), this.vector(node.map.bias, rows, node.padding))
  }

  private elementwise(node: NodeOf<'elementwise'>, operand: Value): Value {
    const { math } = this
    const applied = node.function
    if (applied.kind === 'shift') return math.addNumber(operand, applied.by)
    const x = math.rescale(operand)
    if (applied.kind === 'chebyshev') {
      return oddPolynomial(math, math.atMost(x, this.levelOf(node).primes + depthOf(node)), applied.series)
    }
    const falling = applied.coefficients.slice(1).reverse()
    const [leading, ...lower] = falling.map((terms) => this.vector(terms, this.patternOf(node)))
    return horner(math, x, applied.monic ? undefined : leading, lower)
  }

  private addNoise(operand: Value, noise: Node, batch: Batch): Value {
    const { math, layout } = this
    const pattern = this.patternOf(noise)
    if (noise.kind === 'variance') {
      const weights = math.array(noise.through.weights)
      return batch.afterMean ? math.addNoise(operand, { kind: 'variance', weights, pattern }) : operand
    }
    const { draws } = noise.samples as Samples
    return math.addNoise(operand, { kind: 'draws', draws, ...batch, pattern, stride: layout.stride })
  }

  private mask({ operands, width: classes, gain }: NodeOf<'mask'>, operand: Value): Value {
    const factors = operands[0].width / classes
    const units = classes * (classes - 1)
    const selector = new Float64Array(units)
    for (const slot of classSlots(classes)) selector[slot + selectorOffset(factors)] = gain
    const once = { units, cycle: units, reach: units, stride: this.layout.slots }
    return windowProduct(this.math, this.math.raise(operand), factors, this.vector(selector, once))
  }

  /** Into block 0. Ciphertexts with equally many samples are added first, and share one window. */
  private sumOverSamples(node: Node, ofBatch: (batch: Batch) => Value): Value {
    const { math } = this
    const { stride } = this.layout
    const totals = new Map<number, Value>()
    for (const batch of this.batchesOf(node).filter(({ count }) => count > 0)) {
      const value = math.rotate(ofBatch(batch), batch.afterMean ? stride : 0)
      const total = totals.get(batch.count)
      totals.set(batch.count, total ? math.add(total, value) : value)
    }
    return Array.from(totals, ([count, total]) => windowSum(math, total, count, stride)).reduce((all, part) =>
      math.add(all, part),
    )
  }

  private vector(values: Float64Array, pattern: Pattern, padding = 0): Constant {
    return { kind: 'vector', values: this.math.array(values), pattern, padding }
  }

  private batchesOf({ samples }: Node): Batch[] {
    return samples ? batchesOf(samples, this.layout) : [ONLY]
  }

  private patternOf(node: Node): Pattern {
    return this.layout.patterns.get(node) as Pattern
  }

  private levelOf(node: Node): Level {
    return this.levels.get(node) as Level
  }
}

/** Where a prediction's progress moves on to another stage. */
function stageOf(node: Node): Stage | undefined {
  if (node.kind === 'add') return 'smoothing'
  if (node.kind === 'elementwise' && node.function.kind === 'chebyshev') return 'argmax'
  return node.kind === 'count' || node.kind === 'product' ? 'counting' : undefined
}
