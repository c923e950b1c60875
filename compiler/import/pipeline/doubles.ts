// skl2onnx exports a float64 table as a graph that ONNX Runtime cannot load: it gives doubles to operators that take
// only floats, and mixes the two. For the check, such a file is rewritten to compute in doubles, with casts where an
// operator needs floats.

import {
  DataType,
  decodeFields,
  decodeModel,
  encodeModel,
  type OnnxFile,
  type OnnxNode,
} from '../../../common/onnx/protobuf.js'

const INT_ATTRIBUTE = 2
/** The operators whose first input and last output must be floats. */
const ON_FLOATS = /^(Scaler|Binarizer|Normalizer|(Linear|TreeEnsemble)(Classifier|Regressor))$/

const has = ({ attribute }: OnnxNode, name: string): boolean => attribute.some((each) => each.name === name)

function takesFloats(node: OnnxNode): boolean {
  return ON_FLOATS.test(node.opType) || has(node, 'imputed_value_floats') || has(node, 'keys_floats')
}

function givesFloats(node: OnnxNode): boolean {
  const isFloat = ({ name, i, t }: OnnxNode['attribute'][number]): boolean =>
    (name === 'to' ? i : name === 'value' && t?.dataType) === DataType.float32
  return (
    ON_FLOATS.test(node.opType) ||
    /^(OneHotEncoder|FeatureVectorizer)$/.test(node.opType) ||
    has(node, 'imputed_value_floats') ||
    has(node, 'values_floats') ||
    node.attribute.some(isFloat)
  )
}

function cast(input: string, output: string, to: number): object {
  return {
    opType: 'Cast',
    input: [input],
    output: [output],
    attribute: [{ name: 'to', type: INT_ATTRIBUTE, i: to }],
  }
}

const asFloat = (name: string): string => `${name} as float`

function withCasts(node: OnnxNode, position: number): object[] {
  const [first, last] = [node.input[0], node.output[node.output.length - 1]]
  const narrowed = asFloat(`input of ${position}`)
  const [takes, gives] = [takesFloats(node), givesFloats(node)]
  return [
    ...(takes ? [cast(first, narrowed, DataType.float32)] : []),
    {
      ...node,
      input: takes ? node.input.with(0, narrowed) : node.input,
      output: gives ? node.output.with(-1, asFloat(last)) : node.output,
    },
    ...(gives ? [cast(asFloat(last), last, DataType.float64)] : []),
  ]
}

/** The same pipeline with doubles for its float inputs, and without a `ZipMap`. */
export function inDoubles(file: OnnxFile): OnnxFile {
  const fields = decodeFields(file.bytes)
  const { node, initializer, input, output } = fields.graph
  const floats = new Set(
    initializer.filter(({ dataType }) => dataType === DataType.float32).map(({ name }) => name),
  )
  const maps = node.filter(({ opType }) => opType === 'ZipMap')
  for (const { type } of input)
    if (type?.tensorType?.elemType === DataType.float32) type.tensorType.elemType = DataType.float64
  const graph = {
    ...fields.graph,
    initializer: initializer.map((each) =>
      floats.has(each.name) ? { ...each, name: asFloat(each.name) } : each,
    ),
    input: input.filter(({ name }) => !floats.has(name)),
    node: [
      ...Array.from(floats, (name) => cast(asFloat(name), name, DataType.float64)),
      ...node.filter((each) => !maps.includes(each)).flatMap(withCasts),
    ],
    // ONNX Runtime works out the types that the converter stated wrongly.
    output: output
      .filter(({ name }) => !maps.some((map) => map.output.includes(name)))
      .map(({ name }) => ({ name })),
  }
  const bytes = encodeModel({ ...fields, graph })
  return { ...file, bytes, model: decodeModel(bytes, 'The pipeline') }
}
