// ONNX files as plain objects.

import { Model } from '#platform/onnx-schema'
import { VeilError } from '../errors.js'

export const DataType = { float32: 1, uint8: 2, int32: 6, int64: 7, text: 8, bool: 9, float64: 11 } as const

export interface Entry {
  key: string
  value: string
}

export interface OnnxTensor {
  name: string
  dims: number[]
  dataType: number
  rawData: Uint8Array
  floatData: number[]
  int32Data: number[]
  int64Data: number[]
  stringData: Uint8Array[]
  doubleData: number[]
  externalData: Entry[]
}

export interface OnnxAttribute {
  name: string
  f: number
  i: number
  s: Uint8Array
  t: OnnxTensor | null
  floats: number[]
  ints: number[]
  strings: Uint8Array[]
  /** In a function's body: the call's attribute whose value this one takes. */
  refAttrName: string
}

export interface OnnxNode {
  name: string
  opType: string
  domain: string
  overload: string
  input: string[]
  output: string[]
  attribute: OnnxAttribute[]
}

export interface OnnxFunction extends Omit<OnnxNode, 'opType' | 'attribute'> {
  node: OnnxNode[]
  /** Defaults for the call's attributes. */
  attributeProto: OnnxAttribute[]
}

export interface OnnxValue {
  name: string
  type: { tensorType: { elemType: number; shape: { dim: { dimValue: number }[] } | null } | null } | null
}

export interface OnnxModel {
  irVersion: number
  producerName: string
  opsetImport: { domain: string; version: number }[]
  functions: OnnxFunction[]
  graph: { node: OnnxNode[]; initializer: OnnxTensor[]; input: OnnxValue[]; output: OnnxValue[] }
  metadataProps: Entry[]
}

export interface OnnxFile {
  readonly bytes: Uint8Array
  readonly model: OnnxModel
  /** Weight files, by the location that the model gives for them. */
  readonly externalData: ReadonlyMap<string, Uint8Array>
}

/** Decodes an ONNX file, with defaults for absent fields. `name` names the model in errors. */
export function decodeModel(bytes: Uint8Array, name: string): OnnxModel {
  try {
    const model = Model.toObject(Model.decode(bytes), { longs: Number, defaults: true })
    // A file cut between two fields still decodes; writers put the operator sets after the graph.
    if (!model.graph || model.opsetImport.length === 0) throw new Error('no graph or no operator set')
    return model as OnnxModel
  } catch (cause) {
    const hint = 'Write it with torch.onnx.export, not torch.save.'
    throw new VeilError('INVALID_ARGUMENT', `${name} is damaged or is not an ONNX file. ${hint}`, { cause })
  }
}

/** Decodes only the fields that the file sets, so that the model can be changed and encoded again. */
export function decodeFields(bytes: Uint8Array): OnnxModel {
  return Model.toObject(Model.decode(bytes), { longs: Number, arrays: true }) as OnnxModel
}

/** Encodes any part of a model. Protobuf merges concatenated messages, so the bytes can also extend a file. */
export function encodeModel(fields: object): Uint8Array {
  return Model.encode(Model.fromObject(fields)).finish()
}

export function recordOf(entries: readonly Entry[]): Record<string, string | undefined> {
  return Object.fromEntries(entries.map(({ key, value }) => [key, value]))
}

/** The inputs that a caller feeds; older files list their weights as inputs too. */
export function inputsOf({ graph }: OnnxModel): OnnxValue[] {
  const weights = new Set(graph.initializer.map(({ name }) => name))
  return graph.input.filter(({ name }) => !weights.has(name))
}

/** A value's declared shape, batch included, with 0 for each size that is left open. */
export function shapeOf(value: OnnxValue): number[] {
  return value.type?.tensorType?.shape?.dim.map(({ dimValue }) => Math.max(0, dimValue)) ?? []
}
