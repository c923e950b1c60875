// A second opinion on the import: ONNX Runtime must give the logits that the network gives.

import { VeilError } from '../../common/errors.js'
import { featureCount } from '../../common/models/description.js'
import { encodeModel } from '../../common/onnx/protobuf.js'
import { openSession } from '../../common/onnx/runtime.js'
import { PlainNetwork } from '../../engine/graph/network.js'
import type { ImportedModel } from './import.js'

/** As a share of the largest logit: well above float32's rounding, and well below any misreading. */
const TOLERANCE = 1e-3

const CHECKED_IR_VERSION = 10

/** Returns the largest difference between the two sides' logits, and throws if rounding cannot explain it. */
export async function checkAgainstRuntime(
  model: ImportedModel,
  inputs: readonly Float32Array[],
): Promise<number> {
  const expected = await runtimeLogits(model, inputs)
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

async function runtimeLogits(model: ImportedModel, inputs: readonly Float32Array[]): Promise<Float32Array[]> {
  const { file, feedShape, features: order, logits } = model.source
  // Asking for the logits themselves keeps a saturated softmax from hiding a difference.
  const extraOutputs = file.model.graph.output[0].name === logits ? [] : [{ name: logits }]
  // A later IR version only adds to the format, and the import has refused whatever of that it met.
  const irVersion = Math.min(file.model.irVersion, CHECKED_IR_VERSION)
  const bytes = Buffer.concat([file.bytes, encodeModel({ irVersion, graph: { output: extraOutputs } })])
  const session = await openSession({ bytes, externalData: file.externalData })

  const features = featureCount(model.inputShape)
  const batch = featureCount(feedShape) / features
  const rows: Float32Array[] = []
  try {
    while (rows.length < inputs.length) {
      const data = new Float32Array(batch * features)
      for (let i = 0; i < batch; i++) {
        const input = inputs[(rows.length + i) % inputs.length]
        data.set(
          order.map((feature) => input[feature]),
          i * features,
        )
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
