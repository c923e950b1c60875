// A model in two parts: an encoder that is published, and a head that is compiled.

import { featureCount } from '../../common/models/description.js'
import { readOnnxFile } from '../../common/onnx/file.js'
import { sum } from '../../engine/math/vectors.js'
import { type ImportedModel, type ImportOptions, importOnnx } from '../import/import.js'
import { demand } from '../settings.js'
import { type BuiltEncoder, buildEncoder, countOf, cutModel, type EncoderOptions } from './build.js'
import type { Weight } from './cut.js'

export interface SplitModel {
  readonly encoder: BuiltEncoder
  readonly head: ImportedModel
  /** How many weights only the head has. */
  readonly privateWeights: number
  /** The head's weights that the encoder reads too, which makes them public. */
  readonly tied: readonly Weight[]
}

/**
 * Splits a model in two. `encoder` is the path of a network that comes before it; without one, the model is cut at
 * `until`.
 */
export async function splitModel(
  path: string,
  options: EncoderOptions & ImportOptions & { readonly encoder?: string },
): Promise<SplitModel> {
  const cut = options.encoder === undefined ? await cutModel(path, options.until, options) : undefined
  const file = cut?.head ?? (await readOnnxFile(path))
  const { features: _, ...head } = await importOnnx(path, { ...options, head: file, ports: cut?.ports })
  const width = featureCount(head.inputShape)
  const encoder = cut?.encoder ?? (await buildEncoder(options.encoder as string, { ...options, width }))
  const { outputShape } = encoder.terms
  demand(
    featureCount(outputShape) === width,
    `The encoder gives ${outputShape.join(' × ')} values, and the model takes ${head.inputShape.join(' × ')}.` +
      (outputShape.length === 2 && outputShape[1] === width
        ? ' Give --pooling mean or --pooling first.'
        : ''),
  )
  const tied = cut?.tied ?? []
  const { node: nodes, initializer: initializers } = file.model.graph
  const privateWeights = countOf({ nodes, initializers }) - sum(tied.map(({ count }) => count))
  return { encoder, head, privateWeights, tied }
}
