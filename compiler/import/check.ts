// A second opinion on the import: ONNX Runtime must give the logits that the network gives.

import { VeilError } from '../../common/errors.js'
import { inFloat32, type Row } from '../../common/models/columns.js'
import { featureCount } from '../../common/models/description.js'
import { openSession } from '../../common/onnx/runtime.js'
import { PlainNetwork } from '../graph/network.js'
import { gather } from '../graph/shape.js'
import { fetching } from './fetching.js'
import type { ImportedModel, NetworkSource } from './import.js'
import { checkPipeline } from './pipeline/check.js'

/** As a share of the largest logit: well above float32's rounding, and well below any misreading. */
const TOLERANCE = 1e-3

/** Returns the largest difference between the two sides' logits, and throws if rounding cannot explain it. */
export async function checkAgainstRuntime(model: ImportedModel, rows: readonly Row[]): Promise<number> {
  const { source } = model
  if ('feeds' in source) return checkPipeline(model, source, rows)
  const inputs = rows.map(inFloat32)
  const expected = await runtimeLogits(source, inputs)
  const network = new PlainNetwork(model.network)
  let [difference, largest] = [0, 0]
  for (const [row, input] of inputs.entries()) {
    for (const [k, logit] of network.logits(input).entries()) {
      difference = Math.max(difference, Math.abs(logit - expected[row][k]))
      largest = Math.max(largest, Math.abs(logit))
    }
  }
  if (difference <= TOLERANCE * largest) return difference
  throw new VeilError(
    'INVALID_ARGUMENT',
    `Veil's reading of the model differs from ONNX Runtime's by ${difference.toPrecision(3)}, on logits of up to ` +
      `${largest.toPrecision(3)}. The model may mix the samples of a batch, or lose its precision in float32.`,
  )
}

async function runtimeLogits(
  source: NetworkSource,
  inputs: readonly Float32Array[],
): Promise<Float32Array[]> {
  const { file, feedShape, features: order, logits } = source
  // Asking for the logits themselves keeps a saturated softmax from hiding a difference.
  const session = await openSession(fetching(file, logits))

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
      const output = (await session.run({ data, shape: feedShape }, logits)).data
      const classes = output.length / batch
      for (let i = 0; i < batch; i++) rows.push(output.subarray(i * classes, (i + 1) * classes))
    }
    return rows
  } finally {
    await session.close()
  }
}
