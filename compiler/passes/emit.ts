// Writes each node as operations on ciphertexts, through the circuits. It goes depth first, so that one ciphertext of
// samples is finished before the next is begun.

import type { Constant, Pattern, Stage } from '../../engine/program/program.js'
import { Assembler, type Draft, type Value } from '../circuits/assembler.js'
import { horner, polynomial } from '../circuits/polynomial.js'
import { selectorOffset, windowProduct, windowSum } from '../circuits/windows.js'
import { type Graph, type Node, type NodeOf, nodesOf, type Samples } from '../graph/graph.js'
import { emitLinear, type LinearSettings } from './emit-linear.js'
import { type Batch, batchesOf, classSlots, type Layout } from './lay-out.js'
import { depthOf, type Level, type Levels } from './place-levels.js'
import type { Recipe } from './recipe.js'

type Settings = LinearSettings & Pick<Recipe, 'resultGain' | 'rows'> & { readonly packing: { scale: number } }

/** Tensors of a single row have one batch. */
const ONLY: Batch = { first: 0, count: 1, afterMean: false }

export function emit(graph: Graph, layout: Layout, levels: Levels, settings: Settings): Draft {
  return new Emitter(layout, levels, settings).draftOf(graph)
}

class Emitter {
  private readonly math: Assembler
  private readonly values = new Map<Node, Map<string, Value[]>>()

  constructor(
    private readonly layout: Layout,
    private readonly levels: Levels,
    private readonly settings: Settings,
  ) {
    this.math = new Assembler(settings.parameters, settings.rows)
  }

  /** Of a graph that ends in samples, the first ciphertext. */
  draftOf(graph: Graph): Draft {
    const { math } = this
    const { resultGain = 1 } = this.settings
    const result = math.rescale(this.emitted(graph, this.batchesOf(graph)[0])[0])
    // A product with the integer 1, which only changes the scale.
    const read =
      resultGain === 1 ? result : math.multiplyNumber(result, 1 / resultGain, result.scale * resultGain)
    return math.finish(read, nodesOf(graph).find((node) => node.kind === 'noise')?.through)
  }

  /** A ciphertext for each of the tensor's parts. */
  private emitted(node: Node, among: Batch): Value[] {
    const batch = node.samples ? among : ONLY
    const values = this.values.get(node) ?? new Map<string, Value[]>()
    const name = `${batch.first} ${batch.afterMean}`
    if (!values.has(name)) {
      const { refreshTo } = this.levelOf(node)
      const parts = this.compute(node, batch).map((part) =>
        refreshTo ? this.math.refresh(part, refreshTo) : part,
      )
      this.values.set(node, values.set(name, parts))
    }
    return values.get(name) as Value[]
  }

  private compute(node: Node, batch: Batch): Value[] {
    const { math, settings, layout } = this
    const [from] = node.operands
    const { primes } = this.levelOf(node)
    const read = (operand = from, among = batch): Value[] => {
      const parts = this.emitted(operand, among)
      math.stage = stageOf(node) ?? math.stage
      return parts
    }
    switch (node.kind) {
      case 'input':
        return this.patternsOf(node).map(() =>
          math.input(primes, settings.packing.scale, settings.uploadPeriod),
        )
      case 'linear': {
        // A skip connection comes from higher up, and each prime makes every diagonal larger.
        const lowered = (part: Value): Value => (layout.tiled ? math.atLevel(part, primes + 1) : part)
        return emitLinear(
          math,
          node,
          node.operands.map((operand) => read(operand).map(lowered)),
          layout,
          settings,
        )
      }
      case 'elementwise':
        return read().map((value, part) => this.elementwise(node, value, part))
      case 'add':
        return read().map((value, part) => this.addNoise(value, node.operands[1], batch, part))
      case 'winner':
        return [windowProduct(math, math.raise(read()[0]), from.width / node.width)]
      case 'mask':
        return [this.mask(node, read(from, this.batchesOf(from)[0])[0])]
      case 'score':
        return [windowSum(math, read()[0], from.width / node.width, 1)]
      case 'count':
        return [this.sumOverSamples(from, (among) => read(from, among)[0])]
      case 'mean': {
        const share = 1 / (from.samples as Samples).count
        return [this.sumOverSamples(from, (among) => math.multiplyNumber(read(from, among)[0], share))]
      }
      case 'product':
        // Rescaling a squared mask would bring back the noise that squaring removed, so that waits for the end.
        return node.operands
          .map((factor) => read(factor).map((part) => math.rescale(part)))
          .reduce((product, factor) => product.map((value, part) => math.multiply(value, factor[part])))
      default:
        throw new Error(`A ${node.kind} node is in the clear, and can only be added.`)
    }
  }

  private elementwise(node: NodeOf<'elementwise'>, operand: Value, part: number): Value {
    const { math } = this
    const applied = node.function
    if (applied.kind === 'formula' || applied.kind === 'step')
      throw new Error(`A ${applied.kind} must be approximated first.`)
    if (applied.kind === 'shift') return math.addNumber(operand, applied.by)
    const x = math.rescale(operand)
    if (applied.kind === 'chebyshev') {
      return polynomial(math, math.atMost(x, this.levelOf(node).primes + depthOf(node)), applied.series)
    }
    const falling = applied.coefficients.slice(1).reverse()
    const [leading, ...lower] = falling.map((terms) => vector(terms, this.patternsOf(node)[part]))
    return horner(math, x, applied.monic ? undefined : leading, lower)
  }

  private addNoise(operand: Value, noise: Node, batch: Batch, part: number): Value {
    const { math, layout } = this
    const pattern = this.patternsOf(noise)[part]
    if (noise.kind === 'variance') {
      return batch.afterMean
        ? math.addNoise(operand, { kind: 'variance', matrix: noise.through, pattern })
        : operand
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
    return windowProduct(this.math, this.math.raise(operand), factors, vector(selector, once))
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

  private batchesOf({ samples }: Node): Batch[] {
    return samples ? batchesOf(samples, this.layout) : [ONLY]
  }

  private patternsOf(node: Node): readonly Pattern[] {
    return this.layout.patterns.get(node) as Pattern[]
  }

  private levelOf(node: Node): Level {
    return this.levels.get(node) as Level
  }
}

function vector(values: Float64Array, pattern: Pattern): Constant {
  return { kind: 'vector', values, pattern, padding: 0 }
}

/** Where a prediction's progress moves on to another stage. */
function stageOf(node: Node): Stage | undefined {
  if (node.kind === 'add') return 'smoothing'
  if (node.kind === 'elementwise' && node.function.kind === 'chebyshev') {
    return node.function.compares ? 'argmax' : 'hidden layers'
  }
  return node.kind === 'count' || node.operands[0]?.kind === 'mask' ? 'counting' : undefined
}
