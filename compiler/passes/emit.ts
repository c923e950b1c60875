// Writes each node as operations on ciphertexts, through the circuits. It goes depth first, so that one ciphertext of
// samples is finished before the next is begun.

import type { Constant, Copies, Pattern, Stage, Tile } from '../../engine/program/program.js'
import { usedSlots } from '../../engine/program/program.js'
import { Assembler, type Circuit, type Value } from '../circuits/assembler.js'
import { Guard } from '../circuits/guard.js'
import { classSlots } from '../circuits/phoenix.js'
import { horner, polynomial } from '../circuits/polynomial.js'
import { rotateAndMultiply, rotateAndSum, selectorOffset } from '../circuits/rotate-and-combine.js'
import {
  type CellKind,
  type Elementwise,
  type Graph,
  type Node,
  type NodeOf,
  nodesOf,
  type Samples,
} from '../graph/graph.js'
import { isTokenOperator } from '../graph/token-operators.js'
import { tokensOf } from '../graph/tokens.js'
import { cellSize } from '../layout/cells.js'
import { type Batch, type Layout, ONE_BATCH } from '../layout/layout.js'
import { TokenLayout } from '../layout/tokens.js'
import { keyedStepsOf, type PassConfig } from './config.js'
import { emitCells } from './emit-cells.js'
import { emitLinear } from './emit-linear.js'
import { TokenEmitter } from './emit-tokens.js'
import type { Layouts } from './lay-out.js'
import { depthOf, type Level, type Levels } from './place-levels.js'

export function emit(graph: Graph, layouts: Layouts, levels: Levels, config: PassConfig): Circuit {
  const { rows } = layouts.get(graph) as Layout
  return new Emitter(
    new Assembler(config.parameters, rows, keyedStepsOf(config)),
    layouts,
    levels,
    config,
  ).circuitOf(graph)
}

class Emitter {
  private readonly values = new Map<Node, Map<string, Value[]>>()
  private readonly guard: Guard
  private tokens?: TokenEmitter

  constructor(
    private readonly math: Assembler,
    private readonly layouts: Layouts,
    private readonly levels: Levels,
    private readonly config: PassConfig,
  ) {
    this.guard = new Guard(math)
  }

  /** Writes the whole graph. If it ends in samples, the result is their first batch. */
  circuitOf(graph: Graph): Circuit {
    const { math } = this
    const { resultGain = 1 } = this.config
    const copies = this.declareCopies(graph)
    if (tokensOf(graph)) this.tokens = new TokenEmitter(math, this.layouts, graph)
    const results = this.emitted(graph, this.batchesOf(graph)[0]).map((part) => {
      const result = math.rescale(part)
      // A product with the integer 1, which only changes the scale.
      return resultGain === 1
        ? result
        : math.multiplyNumber(result, 1 / resultGain, result.scale * resultGain)
    })
    const smoothing = nodesOf(graph).find((node) => node.kind === 'noise')?.through
    const guard = this.guard.finish(results[0].scale)
    if (!guard) return { ...math.finish(results, smoothing), ...copies }
    const aligned = results.map((result) => math.atMost(result, guard.value.primes))
    return { ...math.finish([...aligned, guard.value], smoothing), ...copies, guard: guard.terms }
  }

  /** Writes every ciphertext of the client's copies, since a program starts with its whole input, at one level. */
  private declareCopies(graph: Graph): Pick<Circuit, 'copies'> {
    const { packing, uploadPeriod } = this.config
    const inputs = nodesOf(graph).filter(({ kind, samples }) => kind === 'input' && samples)
    const primes = Math.max(...inputs.map((input) => this.levelOf(input).primes))
    const copies: Copies[] = []
    for (const input of inputs) {
      const { draws } = input.samples as Samples
      const values = new Map<string, Value[]>()
      for (const batch of this.batchesOf(input)) {
        const { afterMean: _, ...run } = batch
        const patterns = this.patternsOf(input) as Tile[]
        copies.push(...patterns.map((pattern) => ({ draws, ...run, pattern })))
        values.set(
          nameOf(batch),
          patterns.map(() => this.math.input(primes, packing.scale, uploadPeriod)),
        )
      }
      this.values.set(input, values)
    }
    return copies.length > 0 ? { copies } : {}
  }

  /** Writes a node unless it is written already, and returns a ciphertext for each of its parts. */
  private emitted(node: Node, among: Batch): Value[] {
    const batch = node.samples ? among : ONE_BATCH[0]
    const values = this.values.get(node) ?? new Map<string, Value[]>()
    const name = nameOf(batch)
    if (!values.has(name)) {
      const { refreshTo } = this.levelOf(node)
      const computed = this.compute(node, batch)
      // A linear map writes its own refreshes, since it masks and pairs its parts there.
      const parts =
        refreshTo && node.kind !== 'linear'
          ? computed.map((part) => this.math.refresh(part, refreshTo))
          : computed
      this.values.set(node, values.set(name, parts))
    }
    return values.get(name) as Value[]
  }

  private compute(node: Node, batch: Batch): Value[] {
    const { math, config } = this
    const [from] = node.operands
    const { primes } = this.levelOf(node)
    const read = (operand = from, among = batch): Value[] => {
      const parts = this.emitted(operand, among)
      math.stage = stageOf(node) ?? math.stage
      return parts
    }
    if (isTokenOperator(node)) {
      const lowered = (part: Value): Value => math.rescale(math.atLevel(part, primes + depthOf(node)))
      const operands = node.operands.map((operand) => read(operand).map(lowered))
      return (this.tokens as TokenEmitter).emit(node, operands)
    }
    switch (node.kind) {
      case 'input':
        return this.patternsOf(node).map(() => math.input(primes, config.packing.scale, config.uploadPeriod))
      case 'linear': {
        // A skip connection comes from higher up, and each prime makes every diagonal larger. A fixed set of keys
        // rotates too low for a product.
        const lowered = (part: Value): Value => {
          const value = math.atLevel(part, primes + 1)
          return config.refresh ? math.rescale(value) : value
        }
        const operands = node.operands.map((operand) => read(operand).map(lowered))
        const { refreshTo } = this.levelOf(node)
        return this.layouts.get(node) instanceof TokenLayout
          ? (this.tokens as TokenEmitter).linear(node, operands, refreshTo)
          : emitLinear(math, node, operands, this.layouts, config, refreshTo)
      }
      case 'elementwise':
        return read().map((value, part) => this.elementwise(node, value, part, batch))
      case 'add':
        return read().map((value, part) =>
          this.addNoise(value, node.operands[1], batch, this.patternsOf(node)[part]),
        )
      case 'winner':
        return [rotateAndMultiply(math, math.raise(read()[0]), from.width / node.width)]
      case 'mask':
        return [this.mask(node, read(from, this.batchesOf(from)[0])[0])]
      case 'score':
        return [rotateAndSum(math, read()[0], from.width / node.width, 1)]
      case 'count':
        return [this.sumOverSamples(from, (among) => math.atLevel(read(from, among)[0], primes))]
      case 'mean': {
        const share = 1 / (from.samples as Samples).count
        return [this.sumOverSamples(from, (among) => math.multiplyNumber(read(from, among)[0], share))]
      }
      case 'product':
        // Rescaling a squared mask would bring back the noise that squaring removed, so that waits for the end.
        return node.operands
          .map((factor) => read(factor).map((part) => math.rescale(part)))
          .reduce((product, factor) => product.map((value, part) => math.multiply(value, factor[part])))
      case 'noise':
      case 'variance':
        throw new Error(`A ${node.kind} node is in the clear, and can only be added.`)
      default:
        return emitCells(node as NodeOf<CellKind>, batch, {
          math,
          config,
          primes,
          read,
          layoutOf: (each) => this.layouts.get(each) as Layout,
        })
    }
  }

  private elementwise(node: NodeOf<'elementwise'>, operand: Value, part: number, batch: Batch): Value {
    const { math } = this
    const own = node.function
    const applied: Elementwise =
      own.kind === 'banded' ? { kind: 'chebyshev', series: own.series[part], isGuarded: true } : own
    if (applied.kind === 'formula' || applied.kind === 'step')
      throw new Error(`A ${applied.kind} must be approximated first.`)
    if (applied.kind === 'shift') return math.addNumber(operand, applied.by)
    const x = math.rescale(operand)
    if (applied.kind === 'chebyshev') {
      const lowered = math.atMost(x, this.levelOf(node).primes + depthOf({ ...node, function: applied }))
      const result = polynomial(math, lowered, applied.series)
      if (applied.isGuarded) {
        // Each sample has noise of its own, and each token values, so nothing repeats among them.
        const hasRows = node.samples || this.layouts.get(node) instanceof TokenLayout
        const slots = batch.period ?? usedSlots(this.config.parameters, this.config.rows)
        this.guard.watch(lowered, applied.series, hasRows ? slots : this.patternsOf(node)[part].stride)
      }
      return result
    }
    const falling = applied.coefficients.slice(1).reverse()
    const [leading, ...lower] = falling.map((terms) => vector(terms, this.patternsOf(node)[part]))
    return horner(math, x, applied.monic ? undefined : leading, lower)
  }

  private addNoise(operand: Value, noise: Node, batch: Batch, pattern: Pattern): Value {
    const { math } = this
    if (noise.kind === 'variance') {
      return batch.afterMean
        ? math.addNoise(operand, {
            kind: 'variance',
            matrix: noise.through,
            pattern,
            ...(batch.period && { period: pattern.stride }),
          })
        : operand
    }
    const { draws } = noise.samples as Samples
    return math.addNoise(operand, { kind: 'draws', draws, ...batch, pattern, stride: this.config.stride })
  }

  private mask({ operands, width: classes, gain }: NodeOf<'mask'>, operand: Value): Value {
    const factors = operands[0].width / classes
    const units = classes * (classes - 1)
    const selector = new Float64Array(units)
    for (const slot of classSlots(classes)) selector[slot + selectorOffset(factors)] = gain
    const once = {
      units,
      cycle: units,
      reach: units,
      stride: usedSlots(this.config.parameters, this.config.rows),
    }
    return rotateAndMultiply(this.math, this.math.raise(operand), factors, vector(selector, once))
  }

  /**
   * Sums over all samples, into block 0. Ciphertexts with equally many samples are added first, and share one sum by
   * rotations.
   */
  private sumOverSamples(node: Node, ofBatch: (batch: Batch) => Value): Value {
    const { math } = this
    const stride = this.config.smoothing?.comparison.rivalry ? cellSize(node.width) : this.config.stride
    const totals = new Map<number, Value>()
    for (const batch of this.batchesOf(node).filter(({ count }) => count > 0)) {
      const value = math.rotate(ofBatch(batch), batch.afterMean ? stride : 0)
      const total = totals.get(batch.count)
      totals.set(batch.count, total ? math.add(total, value) : value)
    }
    return Array.from(totals, ([count, total]) => rotateAndSum(math, total, count, stride)).reduce(
      (all, part) => math.add(all, part),
    )
  }

  private batchesOf(node: Node): readonly Batch[] {
    return (this.layouts.get(node) as Layout).batches
  }

  private patternsOf(node: Node): readonly Pattern[] {
    return (this.layouts.get(node) as Layout).parts
  }

  private levelOf(node: Node): Level {
    return this.levels.get(node) as Level
  }
}

function nameOf({ first, afterMean }: Batch): string {
  return `${first} ${afterMean}`
}

function vector(values: Float64Array, pattern: Pattern): Constant {
  return { kind: 'vector', values, pattern, padding: 0 }
}

/** The stage of a prediction's progress that begins at this node, if any. */
function stageOf(node: Node): Stage | undefined {
  if (node.kind === 'add') return 'smoothing'
  if (node.kind === 'elementwise' && node.function.kind === 'chebyshev') {
    return node.function.compares ? 'argmax' : 'hidden layers'
  }
  return node.kind === 'count' || node.operands[0]?.kind === 'mask' ? 'counting' : undefined
}
