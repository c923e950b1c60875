// ONNX Runtime holds a file's inline weights three times while it opens it, and a WebAssembly heap never shrinks. It
// copies external weights only once, so an encoder's graph is rewritten to point at its own bytes as external data.

import { utf8 } from '../bytes.js'
import { VeilError } from '../errors.js'
import type { SessionSource } from './runtime.js'
import { bytesField, editingGraph, FIELDS, numberField, replacing } from './wire.js'

const EXTERNAL = 1
const LOCATION = 'weights'
/** Smaller tensors stay inline, since shape inference cannot read external ones. */
const LEAST_BYTES = 2 ** 16

/** The same model, with its large initializers as external data, which is `file` itself. `title` names it in errors. */
export function withExternalWeights(file: Uint8Array, title: string): SessionSource {
  function external(tensor: Uint8Array): Uint8Array[] {
    let data = tensor.subarray(0, 0)
    const rest = replacing(tensor, FIELDS.tensor.rawData, (found) => {
      data = found
      return new Uint8Array()
    })
    if (data.length < LEAST_BYTES) return [tensor]
    // The reference goes last, to override a `data_location` that the tensor already has.
    return [rest, ...reference(data.byteOffset - file.byteOffset, data.length)]
  }
  try {
    return { bytes: editingGraph(file, 'initializer', external), externalData: new Map([[LOCATION, file]]) }
  } catch (cause) {
    throw new VeilError('INVALID_ARGUMENT', `${title} is damaged or cut short.`, { cause })
  }
}

/** The fields of a tensor whose values lie at this place in the external data. */
function reference(offset: number, length: number): Uint8Array[] {
  const { tensor, entry } = FIELDS
  const entries = Object.entries({ location: LOCATION, offset, length }).map(([key, value]) =>
    bytesField(
      tensor.externalData,
      bytesField(entry.key, utf8(key)),
      bytesField(entry.value, utf8(`${value}`)),
    ),
  )
  return [...entries, numberField(tensor.dataLocation, EXTERNAL)]
}
