// Reads the trees of an ensemble from its attributes, which ONNX spells in two ways.

import type { Call } from '../operators/call.js'
import type { Split } from './splits.js'
import type { Tree } from './trees.js'

/** In the order of `TreeEnsemble`'s codes. Each is a test, or the opposite of one. */
const MODES = new Map<string, [test: Split['test'], isOpposite: boolean]>([
  ['BRANCH_LEQ', ['atMost', false]],
  ['BRANCH_LT', ['atLeast', true]],
  ['BRANCH_GTE', ['atLeast', false]],
  ['BRANCH_GT', ['atMost', true]],
  ['BRANCH_EQ', ['among', false]],
  ['BRANCH_NEQ', ['among', true]],
  ['BRANCH_MEMBER', ['among', false]],
])
/** Bounds the recursion, and stops a cycle in a damaged file. */
const MAX_TREE_DEPTH = 512

function required(call: Call, ...names: string[]): number[] {
  const values = call.values(...names)
  if (!values) throw new Error(`the file is damaged: it has no ${names[0]}`)
  return values
}

/** Makes the tree below a node, given how to find each node's mode, values and children. */
function builder(
  call: Call,
  modes: readonly string[],
  describe: (
    node: number,
  ) => { weights: number[] } | { mode: string; values: number[]; children: (number | Tree)[] },
): (node: number) => Tree {
  const features = call.values('nodes_featureids') ?? []
  const tracksTrue = call.values('nodes_missing_value_tracks_true') ?? []
  // Whether the file says where a missing number goes. For scikit-learn's trees it does not: skl2onnx always writes 0.
  // They are known by testing only with ≤, and never saying 1.
  const isDirected =
    tracksTrue.some(Boolean) || modes.some((mode) => mode !== 'BRANCH_LEQ' && mode !== 'LEAF')
  // LightGBM's tests of a category share their children.
  const built = new Map<number, Tree>()
  const build = (node: number, depth: number): Tree => {
    if (depth > MAX_TREE_DEPTH)
      throw new Error(`a tree is deeper than ${MAX_TREE_DEPTH}. Train with a max_depth`)
    const known = built.get(node) ?? describe(node)
    if (!('mode' in known)) return known
    const [test, isOpposite] = MODES.get(known.mode) ?? []
    if (!test) throw new Error(`the file is damaged: node ${node} has no known mode`)
    const children = known.children.map((child) =>
      typeof child === 'number' ? build(child, depth + 1) : child,
    )
    const [holds, fails] = isOpposite ? children.reverse() : children
    // NaN differs from every value.
    const isTrueIfMissing = Boolean(tracksTrue[node]) || known.mode === 'BRANCH_NEQ'
    const split = {
      feature: features[node],
      test,
      values: known.values,
      holdsIfMissing: isDirected ? isTrueIfMissing !== isOpposite : undefined,
    }
    built.set(node, { split, holds, fails })
    return built.get(node) as Tree
  }
  return (node) => build(node, 0)
}

/**
 * The trees of a `TreeEnsembleClassifier`, whose leaves are under `class`, or of a `TreeEnsembleRegressor`, under
 * `target`.
 */
export function listedTrees(call: Call, prefix: 'class' | 'target', targets: number): Tree[] {
  const [treeIds, nodeIds, ...childIds] = ['tree', 'node', 'truenode', 'falsenode'].map((name) =>
    required(call, `nodes_${name}ids`),
  )
  const modes = call.texts('nodes_modes') ?? []
  const thresholds = required(call, 'nodes_values', 'nodes_values_as_tensor')
  const positions = new Map(treeIds.map((tree, node) => [`${tree} ${nodeIds[node]}`, node]))
  const find = (tree: number, id: number): number => positions.get(`${tree} ${id}`) ?? -1

  const leaves = new Map<number, number[]>()
  const [leafTrees, leafIds, leafTargets] = ['treeids', 'nodeids', 'ids'].map((name) =>
    required(call, `${prefix}_${name}`),
  )
  for (const [at, weight] of required(call, `${prefix}_weights`, `${prefix}_weights_as_tensor`).entries()) {
    const node = find(leafTrees[at], leafIds[at])
    const weights = leaves.get(node) ?? new Array<number>(targets).fill(0)
    weights[targets === 1 ? 0 : leafTargets[at]] += weight
    leaves.set(node, weights)
  }
  const build = builder(call, modes, (node) =>
    modes[node] === 'LEAF'
      ? { weights: leaves.get(node) ?? new Array(targets).fill(0) }
      : {
          mode: modes[node],
          values: [thresholds[node]],
          children: childIds.map((ids) => find(treeIds[node], ids[node])),
        },
  )
  // A tree's nodes are listed together, its root first.
  return treeIds.flatMap((tree, node) => (tree === treeIds[node - 1] ? [] : [build(node)]))
}

/** The trees of a `TreeEnsembleClassifier`. With two classes, the leaves may score only the second. */
export function classTrees(call: Call): { trees: Tree[]; isBinary: boolean } {
  const classes = call.values('classlabels_strings', 'classlabels_int64s')?.length ?? 0
  const isBinary = classes === 2 && new Set(call.values('class_ids')).size === 1
  return { trees: listedTrees(call, 'class', isBinary ? 1 : classes), isBinary }
}

/** The trees of a `TreeEnsemble`. */
export function indexedTrees(call: Call, targets: number): Tree[] {
  const names = [...MODES.keys()]
  const modes = required(call, 'nodes_modes').map((code) => names[code])
  const thresholds = required(call, 'nodes_splits')
  const [leafTargets, leafWeights] = [required(call, 'leaf_targetids'), required(call, 'leaf_weights')]
  const sides = ['true', 'false'].map((side) => [
    required(call, `nodes_${side}nodeids`),
    required(call, `nodes_${side}leafs`),
  ])
  const leafAt = (leaf: number): Tree => ({
    weights: Array.from({ length: targets }, (_, target) =>
      target === leafTargets[leaf] ? leafWeights[leaf] : 0,
    ),
  })

  // The sets come in the order of their nodes, with NaN between them.
  const sets: number[][] = [[]]
  for (const member of call.values('membership_values') ?? []) {
    if (Number.isNaN(member)) sets.push([])
    else sets[sets.length - 1].push(member)
  }
  const values = modes.map((mode, node) =>
    mode === 'BRANCH_MEMBER' ? (sets.shift() ?? []) : [thresholds[node]],
  )
  const build = builder(call, modes, (node) => ({
    mode: modes[node],
    values: values[node],
    children: sides.map(([ids, isLeaf]) => (isLeaf[node] ? leafAt(ids[node]) : ids[node])),
  }))
  return required(call, 'tree_roots').map(build)
}
