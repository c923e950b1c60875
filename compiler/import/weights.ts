// The numbers of a stored tensor, wherever the file keeps them.

import { viewOf } from '../../common/bytes.js'
import type { OnnxFile } from '../../common/onnx/file.js'
import { DataType, type OnnxTensor, recordOf } from '../../common/onnx/protobuf.js'
import { type Constant, sizeOf } from './tensor.js'

interface Encoding {
  readonly bytes: number
  readonly field: 'floatData' | 'doubleData' | 'int32Data' | 'int64Data'
  read(view: DataView, offset: number): number
}

const ENCODINGS: Record<number, Encoding | undefined> = {
  [DataType.float32]: { bytes: 4, field: 'floatData', read: (view, at) => view.getFloat32(at, true) },
  [DataType.float64]: { bytes: 8, field: 'doubleData', read: (view, at) => view.getFloat64(at, true) },
  [DataType.int32]: { bytes: 4, field: 'int32Data', read: (view, at) => view.getInt32(at, true) },
  [DataType.int64]: { bytes: 8, field: 'int64Data', read: (view, at) => Number(view.getBigInt64(at, true)) },
  [DataType.uint8]: { bytes: 1, field: 'int32Data', read: (view, at) => view.getUint8(at) },
  [DataType.bool]: { bytes: 1, field: 'int32Data', read: (view, at) => view.getUint8(at) },
}

export function isIntegerType(dataType: number): boolean {
  if (!ENCODINGS[dataType])
    throw new Error(`ONNX data type ${dataType} is not supported. Export model.float(), without quantisation`)
  return dataType !== DataType.float32 && dataType !== DataType.float64
}

export function readTensor(stored: OnnxTensor, file: OnnxFile): Constant {
  const integer = isIntegerType(stored.dataType)
  const { bytes, field, read } = ENCODINGS[stored.dataType] as Encoding
  const size = sizeOf(stored.dims)
  if (stored[field].length === size) return { shape: stored.dims, values: stored[field], integer }

  const raw = rawBytes(stored, file, size * bytes)
  if (raw.length !== size * bytes)
    throw new Error(`the file is damaged: tensor "${stored.name}" has ${raw.length} of ${size * bytes} bytes`)
  const view = viewOf(raw)
  const values = new Float64Array(size)
  for (let at = 0; at < size; at++) values[at] = read(view, at * bytes)
  return { shape: stored.dims, values, integer }
}

function rawBytes(stored: OnnxTensor, file: OnnxFile, expected: number): Uint8Array {
  const { location = '', offset = 0, length = expected } = recordOf(stored.externalData)
  const external = file.externalData.get(location)
  return external?.subarray(Number(offset), Number(offset) + Number(length)) ?? stored.rawData
}
