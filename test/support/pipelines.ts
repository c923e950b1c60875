// Builds pipelines over tables, in the operators and shapes that skl2onnx and onnxmltools write.

import { encodeRow } from '../../common/models/columns.js'
import { applyEnding } from '../../common/models/ending.js'
import { readScores } from '../../common/models/verdict.js'
import { DataType, encodeModel } from '../../common/onnx/protobuf.js'
import { compile } from '../../compiler/compile.js'
import { importOnnx } from '../../compiler/import/import.js'
import { simulatedRunner } from '../../evaluation/runners.js'
import { OnnxGraph } from './onnx.js'
import { scratchFolder } from './scratch.js'

const typed = (name, elemType, shape?) => ({
  name,
  type: {
    tensorType: {
      elemType,
      ...(shape && { shape: { dim: shape.map((size) => (size ? { dimValue: size } : {})) } }),
    },
  },
})

/** A tree is a leaf's weights, or `{ feature, mode, value, missingIsTrue, yes, no }`. */
function flattened(trees) {
  const nodes = []
  for (const [tree, root] of trees.entries()) {
    const first = nodes.length
    const visit = (node) => {
      const entry = { tree, id: nodes.length - first, ...(Array.isArray(node) ? { weights: node } : node) }
      nodes.push(entry)
      if (!entry.weights) Object.assign(entry, { yes: visit(node.yes), no: visit(node.no) })
      return entry.id
    }
    visit(root)
  }
  return nodes
}

class Pipeline extends OnnxGraph {
  private readonly inputs = []

  constructor() {
    super([])
  }

  column(name, type = 'float32', width = 1) {
    this.inputs.push(typed(name, DataType[type], [0, width]))
    return name
  }

  ml(opType, input, attributes = {}, outputs = 1) {
    const names = this.opWithOutputs(outputs, opType, input, attributes)
    Object.assign(this.nodes.at(-1), { domain: 'ai.onnx.ml' })
    return outputs === 1 ? names[0] : names
  }

  concat(...parts) {
    return this.op('Concat', parts, { axis: 1 })
  }

  imputed(x, ...floats) {
    return this.ml('Imputer', [x], {
      imputed_value_floats: { floats },
      replaced_value_float: { float: Number.NaN },
    })
  }

  scaled(x, offset, scale) {
    return this.ml('Scaler', [x], { offset: { floats: offset }, scale: { floats: scale } })
  }

  oneHot(x, strings, zeros = 1) {
    const encoded = this.ml('OneHotEncoder', [x], { cats_strings: { strings }, zeros })
    return this.op('Reshape', [encoded, this.ints([-1, strings.length])])
  }

  /** A logistic regression of two classes. Gives the label and the probabilities. */
  logistic(x, weights, bias, strings) {
    const attributes = {
      coefficients: { floats: [...weights.map((weight) => -weight), ...weights] },
      intercepts: { floats: [-bias, bias] },
      classlabels_strings: { strings },
      post_transform: 'LOGISTIC',
    }
    return this.ml('LinearClassifier', [x], attributes, 2)
  }

  /** With class names, a `TreeEnsembleClassifier`, and otherwise a `TreeEnsembleRegressor`. */
  trees(x, trees, { classes = undefined, ...attributes } = {}) {
    const nodes = flattened(trees)
    const leaves = nodes.flatMap(({ tree, id, weights = [] }) =>
      weights.map((weight, target) => ({ tree, id, weight, target })),
    )
    const of = (items, key) => items.map((item) => Number(item[key] ?? 0))
    const prefix = classes ? 'class' : 'target'
    const all = {
      nodes_treeids: of(nodes, 'tree'),
      nodes_nodeids: of(nodes, 'id'),
      nodes_featureids: of(nodes, 'feature'),
      nodes_modes: { strings: nodes.map(({ mode }) => (mode ? `BRANCH_${mode}` : 'LEAF')) },
      nodes_values: { floats: of(nodes, 'value') },
      nodes_truenodeids: of(nodes, 'yes'),
      nodes_falsenodeids: of(nodes, 'no'),
      nodes_missing_value_tracks_true: of(nodes, 'missingIsTrue'),
      [`${prefix}_treeids`]: of(leaves, 'tree'),
      [`${prefix}_nodeids`]: of(leaves, 'id'),
      [`${prefix}_ids`]: of(leaves, 'target'),
      [`${prefix}_weights`]: { floats: of(leaves, 'weight') },
      ...attributes,
    }
    return classes
      ? this.ml('TreeEnsembleClassifier', [x], { ...all, classlabels_strings: { strings: classes } }, 2)
      : this.ml('TreeEnsembleRegressor', [x], { ...all, n_targets: 1 })
  }

  /** `ending` is a regressor's value, or a classifier's label and probabilities, which go into a map. */
  bytes(ending, mlVersion = 1) {
    const outputs = Array.isArray(ending)
      ? [typed(ending[0], DataType.text), { name: this.zipped(ending[1], ending[2]) }]
      : [typed(ending, DataType.float32)]
    return encodeModel({
      irVersion: 9,
      graph: {
        name: 'pipeline',
        node: this.nodes,
        initializer: this.tensors,
        input: this.inputs,
        output: outputs,
      },
      opsetImport: [{ version: 20 }, { domain: 'ai.onnx.ml', version: mlVersion }],
    })
  }

  /** A classifier's ending, from probabilities that no one estimator gives. */
  decided(probabilities, classes) {
    const stringData = classes.map((name) => Buffer.from(name))
    const names = this.tensor({ dims: [classes.length], dataType: DataType.text, stringData })
    const picked = this.ml('ArrayFeatureExtractor', [names, this.op('ArgMax', [probabilities], { axis: 1 })])
    return [this.op('Reshape', [picked, this.ints([-1])]), probabilities, classes]
  }

  private zipped(probabilities, classes?) {
    const names = this.nodes
      .flatMap(({ attribute }) => attribute)
      .find(({ name }) => name === 'classlabels_strings')
    return this.ml('ZipMap', [probabilities], {
      classlabels_strings: { strings: classes ?? names.strings.map(String) },
    })
  }
}

export function pipelineBytes(build, mlVersion?) {
  const pipeline = new Pipeline()
  return pipeline.bytes(build(pipeline), mlVersion)
}

/** The logit of "grant" is (income − 50) / 10 + ½ for a chef + 1 for a man. A missing income counts as 45. */
export const loans = () =>
  pipelineBytes((p) => {
    const income = p.scaled(p.imputed(p.column('income'), 45), [50], [0.1])
    const job = p.oneHot(p.column('job', 'text'), ['chef', 'clerk', 'nurse, night'])
    const sex = p.oneHot(p.column('sex', 'text'), ['F', 'M'], 0)
    return p.logistic(p.concat(income, job, sex), [1, 0.5, 0, 0, 0, 1], 0, ['deny', 'grant'])
  })

export const loanLogit = ({ income, job, sex }) =>
  ((income ?? 45) - 50) / 10 + (job === 'chef') / 2 + Number(sex === 'M')

export function applicants(count) {
  return Array.from({ length: count }, (_, at) => ({
    income: at % 17 === 16 ? null : 10 + ((at * 37) % 81),
    job: ['chef', 'clerk', 'nurse, night'][at % 3],
    sex: 'FM'[at % 2],
  }))
}

export function csvOf(rows) {
  const cell = (value) => (/[,"]/.test(value) ? `"${value.replaceAll('"', '""')}"` : (value ?? ''))
  return [Object.keys(rows[0]), ...rows.map(Object.values)].map((row) => `${row.map(cell)}\n`).join('')
}

/** `loans`, compiled to reveal its score. */
export async function loansModel(settings = {}) {
  const imported = await importOnnx(scratchFolder().write('loans.onnx', loans()))
  const calibration = applicants(200).map(({ income, job, sex }) => ({
    input: Float32Array.of(
      income ?? Number.NaN,
      imported.columns[1].categories.indexOf(job),
      Number(sex === 'M'),
    ),
  }))
  return (await compile({ ...imported, name: 'loans', calibration, ...settings })).model
}

/** A regression's values for one row, from the circuit of its first plan with the encryption's noise. */
export function simulatedValues({ plans: [plan] }, row) {
  const { input, ending } = plan.description
  const slots = simulatedRunner(plan).slots(encodeRow(input, row))
  return [...applyEnding(ending, readScores(plan.description, slots).scores)]
}
