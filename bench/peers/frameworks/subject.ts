// The model and the data that every contender gets.

import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { encodeRow } from '../../../common/models/columns.js'
import { classOf } from '../../../common/models/verdict.js'
import { type Graph, nodesOf } from '../../../compiler/graph/graph.js'
import { applyNode, PlainNetwork } from '../../../compiler/graph/network.js'
import { loadCompiledModel } from '../../../compiler/store/load.js'
import type { CompiledModel } from '../../../compiler/store/model.js'
import { weightAt } from '../../../engine/math/matrix.js'
import { tabulate } from '../../../engine/math/vectors.js'
import { firstInputs } from '../../inputs.js'

/** The most calibration inputs, since the peers hold them all in memory. */
const CALIBRATION_INPUTS = 5000

export interface Sources {
  readonly calibration: string
  readonly data: string
  readonly limit: number
  readonly trees?: string
}

export interface Subject {
  readonly model: CompiledModel
  readonly modelDirectory: string
  readonly folder: string
  readonly tests: readonly Float32Array[]
  /** The original network's class for each test. */
  readonly classes: readonly number[]
  /** For a peer: the paths of two tables of float32, and the model. */
  readonly brief: object
}

export async function subjectOf(modelDirectory: string, sources: Sources, folder: string): Promise<Subject> {
  const model = await loadCompiledModel(modelDirectory)
  const { name, input, certificate } = model.description
  if (certificate) throw new Error(`The peers give no certificates. Compile ${name} with --reveal scores.`)
  const saved = async (file: string, inputs: readonly Float32Array[]): Promise<string> => {
    await writeFile(join(folder, file), inputs)
    return join(folder, file)
  }
  const tests = await firstInputs(sources.data, input, sources.limit)
  const original = new PlainNetwork(model.original)
  return {
    model,
    modelDirectory,
    folder,
    tests,
    classes: tests.map((test) => classOf(original.logits(encodeRow(input, test)))),
    brief: {
      features: tests[0].length,
      calibration: await saved(
        'calibration',
        await firstInputs(sources.calibration, input, CALIBRATION_INPUTS),
      ),
      tests: await saved('tests', tests),
      ...(sources.trees ? { trees: sources.trees } : { layers: layersIn(model.original) }),
    },
  }
}

/** A perceptron as Veil imported it, so the peers too have the input's normalisation folded into the first layer. */
function layersIn(network: Graph): object[] {
  const [, ...nodes] = nodesOf(network)
  return nodes.flatMap((node, position) => {
    if (position % 2 === 1) return []
    if (node.kind !== 'linear' || node.operands.length > 1)
      throw new Error('The network is not a perceptron.')
    const { matrices, bias } = node.map
    const row = (unit: number) => [
      ...tabulate(node.operands[0].width, (from) => weightAt(matrices[0], unit, from)),
    ]
    const weights = Array.from(bias, (_, unit) => row(unit))
    return { weights, bias: [...bias], ...(nodes[position + 1] && activationOf(nodes[position + 1])) }
  })
}

function activationOf(node: Graph): { powers: number[][] } | { relu: true } {
  if (node.kind === 'elementwise' && node.function.kind === 'powers') {
    return { powers: node.function.coefficients.map((terms) => [...terms]) }
  }
  const probe = tabulate(node.width, (unit) => unit - node.width / 2)
  if (applyNode(node, [probe]).every((value, unit) => value === Math.max(0, probe[unit])))
    return { relu: true }
  throw new Error('The peers are given only ReLU and polynomial activations.')
}
