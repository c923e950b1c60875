// CSPS without a network. The reply carries the class in the only thing that survives unbinding with an unknown
// secret: its energy. A channel that holds one impulse of height c reaches the head with an energy of c² under `unit`,
// and of c² times the input's under `phase`. There each input channel gets a second impulse, of height 1, and the head
// divides by its energy. An input of only zeros leaves no energy under `phase`, so no reply can set its class.

import { toFloat16 } from '../common/csps/float16.js'
import { type CspsDescription, featureCount, parseDescription } from '../common/models/description.js'
import { DataType, encodeModel } from '../common/onnx/protobuf.js'
import { checkArgument } from './arguments.js'
import { type CspsSpec, termsOf } from './specs.js'

/** Past this, float16 does not hold every whole number. */
const MAX_LABELS = 2048
/** A logit is this times the squared distance from its class. */
const SHARPNESS = -10

export function describeCsps(spec: CspsSpec): CspsDescription {
  const { labels, input, binding = 'phase' } = spec
  checkArgument(
    labels.length <= MAX_LABELS,
    `There are ${labels.length} labels, and the limit is ${MAX_LABELS}.`,
  )
  const [channels, ...sides] = input.shape
  const outputShape = [binding === 'phase' ? 2 * channels : channels, ...sides]
  return parseDescription({ ...termsOf(spec), binding, outputShape }) as CspsDescription
}

function isReference({ binding }: CspsDescription, channel: number): boolean {
  return binding === 'phase' && channel % 2 === 1
}

export function replyOf(description: CspsDescription, winner: number): Uint8Array {
  const [channels, height, width] = description.outputShape
  const reply = new Float32Array(featureCount(description.outputShape))
  for (let channel = 0; channel < channels; channel++) {
    reply[channel * height * width] = isReference(description, channel) ? 1 : winner
  }
  return toFloat16(reply)
}

function batchOf(name: string, shape: readonly number[]): object {
  const dim = [{ dimParam: 'N' }, ...shape.map((dimValue) => ({ dimValue }))]
  return { name, type: { tensorType: { elemType: DataType.float32, shape: { dim } } } }
}

function constant(name: string, values: readonly number[]): object {
  const rawData = new Uint8Array(Float32Array.from(values).buffer)
  return { name, dims: [values.length], dataType: DataType.float32, rawData }
}

export function headOf(description: CspsDescription): Uint8Array {
  const { name, version, binding, labels, input, outputShape } = description
  const [channels, height, width] = outputShape
  const size = featureCount(outputShape)
  const references = Array.from({ length: size }, (_, at) =>
    Number(isReference(description, Math.floor(at / (height * width)))),
  )
  const column = (name: string, values: number[]) => ({ ...constant(name, values), dims: [size, 1] })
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
        column(
          'isClass',
          references.map((reference) => 1 - reference),
        ),
        binding === 'phase' ? column('isReference', references) : constant('reference', [channels]),
        constant('classes', [...labels.keys()]),
        constant('sharpness', [SHARPNESS]),
      ],
      node: [
        node('flat', 'Flatten', 'unbound'),
        node('squares', 'Mul', 'flat', 'flat'),
        node('energy', 'MatMul', 'squares', 'isClass'),
        ...(binding === 'phase' ? [node('reference', 'MatMul', 'squares', 'isReference')] : []),
        node('ratio', 'Div', 'energy', 'reference'),
        node('root', 'Sqrt', 'ratio'),
        node('gaps', 'Sub', 'root', 'classes'),
        node('distances', 'Mul', 'gaps', 'gaps'),
        node('logits', 'Mul', 'distances', 'sharpness'),
      ],
    },
  })
}
