// A second opinion on the import: ONNX Runtime must give what the network and its ending give.

import { setMask } from '../../common/encoder/mask.js'
import { VeilError } from '../../common/errors.js'
import { inFloat32, type Row } from '../../common/models/columns.js'
import { featureCount } from '../../common/models/description.js'
import { openSession } from '../../common/onnx/runtime.js'
import { largest } from '../../engine/math/vectors.js'
import { multipliesOf, PlainNetwork } from '../graph/network.js'
import { gather } from '../graph/shape.js'
import { tokensOf } from '../graph/tokens.js'
import { gapBetween, TOLERANCE } from './compare.js'
import { fetching } from './fetching.js'
import type { ImportedModel, NetworkSource } from './import.js'
import { checkPipeline } from './pipeline/check.js'

/**
 * The most multiplies to spend, which JavaScript does at about 10⁹ a second. A large network is checked on fewer rows.
 */
const BUDGET = 2 ** 32

/** Returns the largest difference between the two sides' outputs, and throws if rounding cannot explain it. */
export async function checkAgainstRuntime(model: ImportedModel, rows: readonly Row[]): Promise<number> {
  const { source } = model
  if ('feeds' in source) return checkPipeline(model, source, rows)
  const inputs = rows.slice(0, Math.ceil(BUDGET / multipliesOf(model.network))).map(inFloat32)
  // The import never saw the mask, so whatever the data's lengths, a short text and a full one must agree too.
  const tokens = tokensOf(model.network)?.shape[0]
  if (tokens)
    inputs.push(
      ...[Math.min(2, tokens - 1), tokens].map((length) => setMask(inputs[0].slice(), tokens, length)),
    )
  const expected = await runtimeOutputs(source, inputs)
  const network = new PlainNetwork(model.network)
  const meaning = source.areLogits ? { ...model, link: undefined } : model
  const difference = largest(
    inputs.map((input, row) => gapBetween(meaning, network.logits(input), [...expected[row]])),
  )
  const isProbability = meaning.link !== undefined
  const size = isProbability ? 1 : largest(expected.map((outputs) => largest(outputs.map(Math.abs))))
  if (difference <= TOLERANCE * size) return difference
  const cause = tokens
    ? 'let padding count in its attention or its pooling, or '
    : featureCount(source.feedShape) > source.features.length
      ? 'mix the samples of a batch, or '
      : ''
  throw new VeilError(
    'INVALID_ARGUMENT',
    `Veil's reading of the model differs from ONNX Runtime's by ${difference.toPrecision(3)}, on outputs of up to ` +
      `${size.toPrecision(3)}. The model may ${cause}lose its precision in float32.`,
  )
}

async function runtimeOutputs(
  source: NetworkSource,
  inputs: readonly Float32Array[],
): Promise<Float32Array[]> {
  const { file, feedShape, features: order, fetched } = source
  const session = await openSession(fetching(file, fetched))

  const features = order.length
  const batch = featureCount(feedShape) / features
  const rows: Float32Array[] = []
  try {
    while (rows.length < inputs.length) {
      const data = new Float32Array(batch * features)
      for (let i = 0; i < batch; i++) {
        const input = inputs[(rows.length + i) % inputs.length]
        data.set(gather(input, order), i * features)
      }
      const output = (await session.run({ data, shape: feedShape }, fetched)).data
      const classes = output.length / batch
      for (let i = 0; i < batch; i++) rows.push(output.subarray(i * classes, (i + 1) * classes))
    }
    return rows
  } finally {
    await session.close()
  }
}
