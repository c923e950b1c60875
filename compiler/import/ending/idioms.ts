// Converters spell a softmax, a division by a sum, an isotonic calibration and a vote in many small nodes. Each such run
// becomes one operator of Veil's own here. The check against ONNX Runtime confirms that reading for each file.

import type { OnnxNode } from '../../../common/onnx/protobuf.js'
import type { Call, Operators } from '../operators/call.js'
import { RESHAPES } from '../operators/shapes.js'
import { type VotesNode, votes } from '../pipeline/votes.js'
import { concatenate, take } from '../rearrange.js'
import { isConstant, numbersOf, type Tensor, variable } from '../tensor.js'
import { type Normaliser, normalised } from './normalisers.js'

export const IDIOM_DOMAIN = 'veil'

/** What converters put around a sum so as not to divide by 0. */
const ZERO_GUARDS = /^(Add|Cast|Equal|Mul|Not|Reshape|Unsqueeze)$/
const MAX_GUARD_DEPTH = 8

class Spelling {
  readonly #makers = new Map<string, OnnxNode>()

  add(node: OnnxNode): void {
    for (const name of node.output) this.#makers.set(name, node)
  }

  /** The node that computes this value, looking through reshapes and casts, if its type matches. */
  maker(value: string | undefined, opTypes: RegExp): OnnxNode | undefined {
    const node = this.#makers.get(value ?? '')
    if (!node || opTypes.test(node.opType)) return node
    const passesOn = node.opType === 'Cast' || Object.hasOwn(RESHAPES, node.opType)
    return passesOn ? this.maker(node.input[0], opTypes) : undefined
  }

  /** The inputs of the node that directly computes this value, if it is of this type. */
  operands(value: string | undefined, opType: string): string[] {
    const node = this.#makers.get(value ?? '')
    return node?.opType === opType ? node.input : []
  }

  /** The ReduceSum that this value is, or that it guards against being 0. */
  guardedSum(value: string, depth = 0): OnnxNode | undefined {
    const node = this.#makers.get(value)
    if (!node || node.opType === 'ReduceSum') return node
    if (!ZERO_GUARDS.test(node.opType) || depth === MAX_GUARD_DEPTH) return undefined
    return node.input.map((each) => this.guardedSum(each, depth + 1)).find(Boolean)
  }
}

/** One of Veil's own operators in place of `node`, with the attributes and further inputs of `like`. */
function idiom(node: OnnxNode, opType: string, x: string, like = node): OnnxNode {
  const { name, output } = node
  return { ...like, name, output, opType, domain: IDIOM_DOMAIN, input: [x, ...like.input.slice(1)] }
}

type Rule = (node: OnnxNode, spelling: Spelling, isPipeline: boolean) => OnnxNode | undefined

/** x − log Σ eˣ. */
const logSoftmax: Rule = (node, spelling) => {
  const total = spelling.maker(node.input[1], /^ReduceLogSumExp$/)
  return total?.input[0] === node.input[0] ? idiom(node, 'LogSoftmaxOver', node.input[0], total) : undefined
}

/** The exponential of a softmax's logarithm, or the other way round. */
const converted =
  (from: string, to: string): Rule =>
  (node, spelling) => {
    const inner = spelling.maker(node.input[0], new RegExp(`^${from}(Over)?$`))
    return inner && { ...inner, output: node.output, opType: inner.opType.replace(from, to) }
  }

/** x ÷ Σ x, which is a softmax where x is an exponential. A network's other quotients may be of negative numbers. */
const quotient: Rule = (node, spelling, isPipeline) => {
  const total = isPipeline ? spelling.guardedSum(node.input[1]) : spelling.maker(node.input[1], /^ReduceSum$/)
  if (!total) return undefined
  // For a table of doubles, skl2onnx spells its Normalizer as x ÷ Σ |x|.
  const [x = total.input[0]] = isPipeline ? spelling.operands(total.input[0], 'Abs') : []
  const [guarded, guard] = isPipeline ? spelling.operands(node.input[0], 'Add') : []
  if (node.input[0] !== x && !(guarded === x && spelling.guardedSum(guard) === total)) return undefined
  const [exponent] = spelling.operands(x, 'Exp')
  if (exponent === undefined) return isPipeline ? idiom(node, 'ShareOver', x, total) : undefined
  const [logits, shift] = spelling.operands(exponent, 'Sub')
  const isShifted = logits !== undefined && spelling.maker(shift, /^ReduceMax$/)?.input[0] === logits
  return idiom(node, 'SoftmaxOver', isShifted ? logits : exponent, total)
}

/** levels[argmin |x − knots|], which is how skl2onnx writes an isotonic calibration. */
const nearestLevel: Rule = (node, spelling) => {
  const distances = spelling.maker(spelling.maker(node.input[1], /^ArgMin$/)?.input[0], /^Abs$/)
  const differences = spelling.maker(distances?.input[0], /^Sub$/)
  if (!differences) return undefined
  return {
    ...node,
    opType: 'NearestLevel',
    domain: IDIOM_DOMAIN,
    input: [...differences.input, node.input[0]],
  }
}

/** Σ weight · (argmax(tree) = class ? won : lost), which is how skl2onnx writes AdaBoost. */
const treeVotes: Rule = (node, spelling) => {
  const ballots = node.input.flatMap((value) => {
    const [ballot, weight] = spelling.operands(value, 'Mul')
    const [isChosen, won, lost] = spelling.operands(ballot, 'Where')
    const [shares] = spelling.operands(spelling.operands(isChosen, 'Equal')[0], 'ArgMax')
    const voter = spelling.maker(shares, /^TreeEnsembleClassifier$/)
    const trees = voter?.attribute.find(({ name }) => name === 'nodes_treeids')?.ints
    return voter && new Set(trees).size === 1 ? { voter, terms: [won, lost, weight] } : []
  })
  const features = new Set(ballots.map(({ voter }) => voter.input[0]))
  if (ballots.length < node.input.length || features.size !== 1) return undefined
  const input = [...features, ...ballots.flatMap(({ terms }) => terms)]
  const voters = ballots.map(({ voter }) => voter)
  return { ...node, opType: 'TreeVotes', domain: IDIOM_DOMAIN, input, voters } as VotesNode
}

const RULES: Record<string, Rule> = {
  ArrayFeatureExtractor: nearestLevel,
  Div: quotient,
  Exp: converted('LogSoftmax', 'Softmax'),
  Log: converted('Softmax', 'LogSoftmax'),
  Sub: logSoftmax,
  Sum: treeVotes,
}

/**
 * The softmax, sigmoid, exponential or quotient that computes `output`, looking through reshapes, casts and a
 * logarithm.
 */
export function lastStepOf(nodes: readonly OnnxNode[], output: string): OnnxNode | undefined {
  const spelling = new Spelling()
  for (const node of nodes) spelling.add(node)
  const steps = /^(Softmax|LogSoftmax|Sigmoid|Exp|Div)$/
  return spelling.maker(spelling.maker(output, /^Log$/)?.input[0] ?? output, steps)
}

/**
 * Rewrites the idioms among these nodes. Inside a network a quotient is an activation and a product, so there only the
 * last step's is rewritten.
 */
export function withIdioms(nodes: readonly OnnxNode[], output: string, isPipeline: boolean): OnnxNode[] {
  const last = lastStepOf(nodes, output)
  const spelling = new Spelling()
  return nodes.flatMap((node) => {
    const applies =
      Object.hasOwn(RULES, node.opType) && (isPipeline || node === last || node.opType !== 'Div')
    const rewritten = (applies && RULES[node.opType](node, spelling, isPipeline)) || node
    spelling.add(rewritten)
    if (rewritten !== last || !/^(Sigmoid|Exp)$/.test(node.opType)) return rewritten
    // What comes before a last curve need not be monotone, and must not merge with it.
    const own = `${node.output[0]}/argument`
    return [idiom({ ...node, output: [own] }, 'Apart', node.input[0]), { ...node, input: [own] }]
  })
}

const overAxes = (kind: Normaliser['kind']) => (call: Call) => {
  const x = call.input(0)
  const axes = call.list('axes', 1)
  return normalised(call, kind, x, axes?.length ? axes : [...x.shape.keys()])
}

function staircase(call: Call): Tensor {
  const { apply } = call
  const [knots, levels] = [1, 2].map((position) => numbersOf(call.input(position), 'table'))
  const stairs = knots.map((knot, at) => ({ knot, level: levels[at] })).sort((a, b) => a.knot - b.knot)
  const x = call.input(0)
  return stairs
    .slice(1)
    .reduce<Tensor>(
      (below, { knot, level }, at) =>
        level === stairs[at].level
          ? below
          : apply('choose', apply('less', (stairs[at].knot + knot) / 2, x), level, below),
      { shape: x.shape, values: [stairs[0].level] },
    )
}

function secondOfEach(call: Call): Tensor {
  const parts = call.allInputs()
  if (parts.some(({ shape }) => shape.join() !== '1,2'))
    throw new Error(
      'one of its targets has more than two classes, and a tag has two. Export a model for each target',
    )
  return concatenate(
    parts.map((part) => take(part, 1, [1])),
    1,
  )
}

export const IDIOMS: Operators = {
  Apart(call) {
    const x = call.input(0)
    return isConstant(x) ? x : { ...variable(x.node), shape: x.shape }
  },
  LogSoftmaxOver: overAxes('log-softmax'),
  NearestLevel: staircase,
  SecondOfEach: secondOfEach,
  ShareOver: overAxes('share'),
  SoftmaxOver: overAxes('softmax'),
  TreeVotes: votes,
}
