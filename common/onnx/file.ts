// An ONNX file together with the weight files that it names.

import { readFile, realpath, stat } from 'node:fs/promises'
import { dirname, isAbsolute, relative, resolve, sep } from 'node:path'
import { messageOf, VeilError } from '../errors.js'
import { decodeModel, type OnnxFile, type OnnxModel, recordOf } from './protobuf.js'

/** A model and its weight files are held in memory here, and again in ONNX Runtime's 4 GiB heap. */
const MAX_MODEL_BYTES = 512 * 2 ** 20

export type { OnnxFile }

export async function readOnnxFile(path: string): Promise<OnnxFile> {
  let total = 0
  async function read(file: string): Promise<Uint8Array> {
    const stats = await stat(file)
    if (!stats.isFile()) throw new VeilError('INVALID_ARGUMENT', `${file} is not a file.`)
    total += stats.size
    if (total > MAX_MODEL_BYTES)
      throw new VeilError(
        'INVALID_ARGUMENT',
        `${path} takes ${total} bytes; the limit is ${MAX_MODEL_BYTES}.`,
      )
    return readFile(file)
  }

  try {
    const bytes = await read(path)
    const model = decodeModel(bytes, path)
    const externalData = new Map<string, Uint8Array>()
    for (const location of externalLocations(model))
      externalData.set(location, await read(await resolveBeside(path, location)))
    return { bytes, model, externalData }
  } catch (cause) {
    if (cause instanceof VeilError) throw cause
    throw new VeilError('INVALID_ARGUMENT', `Cannot read the model ${path}: ${messageOf(cause)}`, { cause })
  }
}

function externalLocations({ graph }: OnnxModel): Set<string> {
  const constants = graph.node.flatMap((node) => node.attribute.flatMap(({ t }) => t ?? []))
  const tensors = [...graph.initializer, ...constants]
  return new Set(tensors.flatMap(({ externalData }) => recordOf(externalData).location ?? []))
}

/**
 * Resolves a weight file's location, which must be inside the model's folder even through links. Otherwise a model from
 * elsewhere could read this machine's other files as weights.
 */
async function resolveBeside(modelPath: string, location: string): Promise<string> {
  const folder = await realpath(dirname(modelPath))
  function inside(path: string): string {
    const way = relative(folder, path)
    if (way.split(sep)[0] !== '..' && !isAbsolute(way)) return path
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${modelPath} takes weights from ${JSON.stringify(location)}, which leads outside the model's folder.`,
    )
  }
  return inside(await realpath(inside(resolve(folder, location))))
}
