// Format 1 stored the planner's choices and no program. They go through the same passes as a new model's, with the
// stored keys, and the program that comes out must end as the stored description says.

import { createHash } from 'node:crypto'
import { z } from 'zod'
import { type PhoenixDescription, parseDescription } from '../../common/models/description.js'
import { type ModelFolder, sortedJson } from '../../engine/model/folder.js'
import { chainOf } from '../graph/chain.js'
import type { Graph } from '../graph/graph.js'
import { assignKeys } from '../passes/assign-keys.js'
import { lower } from '../passes/index.js'
import { comparisonSchema, conditioningSchema } from '../passes/recipe.js'
import { type CompiledModel, compiledModel } from './model.js'

const PLAN_FILE = 'plan.json'
/** Each layer's weights, bias and activation, as little-endian float32. */
const WEIGHTS_FILE = 'weights.bin'

const size = z.int().positive()
const layerShapes = z.array(z.object({ inputs: size, outputs: size, activationTerms: z.int().min(0) })).min(1)

const storedPlan = z.object({
  version: z.literal(1),
  stride: z.int().positive(),
  babySteps: z.int().positive(),
  hidden: z.array(conditioningSchema),
  comparison: comparisonSchema.optional(),
  layers: layerShapes,
})

export async function readFormat1(
  folder: ModelFolder,
  stored: Record<string, unknown>,
): Promise<CompiledModel> {
  const description = parseDescription(stored) as PhoenixDescription
  const { layers, ...choices } = await folder.json(PLAN_FILE, storedPlan)
  const weights = await folder.bytes(WEIGHTS_FILE)
  const network = decodeWeights(layers, weights)

  const { name: _name, version, createdAt: _createdAt, ...terms } = stored
  const digest = createHash('sha256')
    .update(sortedJson([terms, choices]))
    .update(weights)
  folder.assertVersion(version, digest)

  const { encryption, packing, upload, result, certificate } = description
  const { comparison } = choices
  const { draft } = lower(network, {
    ...choices,
    parameters: encryption,
    packing,
    uploadPeriod: upload.period,
    smoothing: certificate && comparison && { certificate, comparison },
    mostPrimes: Number.POSITIVE_INFINITY,
    resultPrimes: result.primes,
  })
  const program = assignKeys(draft, encryption.keys)
  return compiledModel({ original: network, network }, [
    { description, program, ...(comparison && { range: comparison.range }) },
  ])
}

function decodeWeights(shapes: z.infer<typeof layerShapes>, bytes: Uint8Array): Graph {
  let rest = new Float32Array(new Uint8Array(bytes).buffer, 0, bytes.length >> 2)
  const take = (count: number): Float64Array => {
    if (count > rest.length) throw new Error(`${WEIGHTS_FILE} is cut short`)
    const values = new Float64Array(rest.subarray(0, count))
    rest = rest.subarray(count)
    return values
  }
  return chainOf(
    shapes.map(({ inputs, outputs, activationTerms }) => ({
      inputs,
      weights: take(inputs * outputs),
      bias: take(outputs),
      ...(activationTerms > 0 && {
        activation: Array.from({ length: activationTerms }, () => take(outputs)),
      }),
    })),
  )
}
