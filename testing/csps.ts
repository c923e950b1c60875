// CSPS without a network. Unbinding keeps a tensor's energy whatever the secret, so a reply that holds c throughout
// reaches the head with a root mean square of c, and this head names the class nearest to that.

import { toFloat16 } from '../common/csps/float16.js'
import { type CspsDescription, featureCount, parseDescription } from '../common/models/description.js'
import { DataType, encodeModel } from '../common/onnx/protobuf.js'
import { demand } from '../compiler/settings.js'
import { type CspsSpec, termsOf } from './specs.js'

/** Past this, float16 does not hold every whole number. */
const MAX_LABELS = 2048
/** A logit is this times the squared distance from its class. */
const SHARPNESS = -10

export function describeCsps(spec: CspsSpec): CspsDescription {
  const { labels, input } = spec
  demand(labels.length <= MAX_LABELS, `There are ${labels.length} labels, and the limit is ${MAX_LABELS}.`)
  return parseDescription({ ...termsOf(spec), binding: 'unit', outputShape: input.shape }) as CspsDescription
}

export function replyOf({ outputShape }: CspsDescription, winner: number): Uint8Array {
  return toFloat16(new Float32Array(featureCount(outputShape)).fill(winner))
}

function batchOf(name: string, shape: readonly number[]): object {
  const dim = [{ dimParam: 'N' }, ...shape.map((dimValue) => ({ dimValue }))]
  return { name, type: { tensorType: { elemType: DataType.float32, shape: { dim } } } }
}

function constant(name: string, values: readonly number[]): object {
  const rawData = new Uint8Array(Float32Array.from(values).buffer)
  return { name, dims: [values.length], dataType: DataType.float32, rawData }
}

export function headOf({ name, version, binding, labels, input, outputShape }: CspsDescription): Uint8Array {
  const size = featureCount(outputShape)
  const node = (output: string, opType: string, ...input: string[]) => ({ opType, input, output: [output] })
  const terms = { formatVersion: 1, model: name, version, binding, labels, input, outputShape }
  return encodeModel({
    irVersion: 9,
    opsetImport: [{ version: 20 }],
    metadataProps: [{ key: 'veil', value: JSON.stringify(terms) }],
    graph: {
      name: 'testing',
      input: [batchOf('unbound', outputShape)],
      output: [batchOf('logits', [labels.length])],
      initializer: [
        { ...constant('shares', new Array(size).fill(1 / size)), dims: [size, 1] },
        constant('classes', [...labels.keys()]),
        constant('sharpness', [SHARPNESS]),
      ],
      node: [
        node('flat', 'Flatten', 'unbound'),
        node('squares', 'Mul', 'flat', 'flat'),
        node('mean', 'MatMul', 'squares', 'shares'),
        node('root', 'Sqrt', 'mean'),
        node('gaps', 'Sub', 'root', 'classes'),
        node('distances', 'Mul', 'gaps', 'gaps'),
        node('logits', 'Mul', 'distances', 'sharpness'),
      ],
    },
  })
}
