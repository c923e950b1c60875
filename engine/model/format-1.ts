// Format 1 stored the planner's choices and no program. They go through the same passes as a new model's, with the
// stored keys, and the program that comes out must end as the stored description says.

import { createHash } from 'node:crypto'
import { z } from 'zod'
import { type PhoenixDescription, parseDescription } from '../../common/models/description.js'
import { assignKeys } from '../passes/assign-keys.js'
import { lower } from '../passes/index.js'
import { comparisonSchema, conditioningSchema } from '../passes/recipe.js'
import { type ModelFolder, sortedJson } from './folder.js'
import { type CompiledModel, compiledModel } from './model.js'
import { decodeWeights, encodeWeights, layerShapes, WEIGHTS_FILE } from './weights.js'

const PLAN_FILE = 'plan.json'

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
  const network = decodeWeights(layers, await folder.bytes(WEIGHTS_FILE))

  const { name: _name, version, createdAt: _createdAt, ...terms } = stored
  const digest = createHash('sha256')
    .update(sortedJson([terms, choices]))
    .update(encodeWeights(network).bytes)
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
  return compiledModel(network, [{ description, program, ...(comparison && { range: comparison.range }) }])
}
