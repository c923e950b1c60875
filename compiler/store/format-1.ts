// Reads a model of format 1, for `veil migrate`. It stored the weights and the planner's choices, and no program. They go
// through today's passes with the stored keys, and the description is written afresh for the program that comes out.

import { createHash } from 'node:crypto'
import { z } from 'zod'
import { slotCount } from '../../common/ckks/parameters.js'
import { type PhoenixDescription, parseDescription } from '../../common/models/description.js'
import { type ModelFolder, sortedJson } from '../../engine/model/folder.js'
import { assertRunnable } from '../../engine/model/model.js'
import { chainOf } from '../graph/chain.js'
import type { Graph } from '../graph/graph.js'
import { comparisonSchema, conditioningSchema, type PassConfig } from '../passes/config.js'
import { lower } from '../passes/index.js'
import { assemblePlan } from '../plan/assemble.js'
import { WINDOWS } from '../plan/families.js'
import { versioned } from './encode.js'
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

/** Format 1 had one plan, which clients know by this name. */
const PLAN = { name: 'classic' }

export async function readFormat1(
  folder: ModelFolder,
  stored: Record<string, unknown>,
): Promise<CompiledModel> {
  // Format 1 leaves these out. The upload is only a stand-in, until the program gives the real one.
  const implied = { plan: PLAN.name, plans: [PLAN.name], upload: { primes: 1, period: 1 }, refreshes: [] }
  const description = parseDescription({ ...stored, ...implied, formatVersion: 2 }) as PhoenixDescription
  assertRunnable(description)
  const { layers, ...choices } = await folder.json(PLAN_FILE, storedPlan)
  const weights = await folder.bytes(WEIGHTS_FILE)
  const network = decodeWeights(layers, weights)

  const { name: _name, version, createdAt: _createdAt, ...terms } = stored
  const digest = createHash('sha256')
    .update(sortedJson([terms, choices]))
    .update(weights)
  folder.assertVersion(version, digest)

  const { name, createdAt, labels, input, encryption, packing, result, certificate } = description
  const about = { name, createdAt, labels, input }
  const { comparison } = choices
  const config: PassConfig = {
    ...choices,
    family: WINDOWS,
    parameters: encryption,
    packing,
    uploadPeriod: slotCount(encryption),
    smoothing: certificate && comparison && { certificate, comparison },
    resultPrimes: result.primes,
  }
  const plan = assemblePlan(
    { network, about, certificate },
    PLAN,
    config,
    lower(network, config),
    encryption.keys,
  )
  return versioned(compiledModel({ original: network, network }, [plan]))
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
