import { createHash } from 'node:crypto'
import { join } from 'node:path'
import { checkSignature } from '../../common/csps/signature.js'
import { VeilError } from '../../common/errors.js'
import type { CspsDescription } from '../../common/models/description.js'
import { readOnnxFile } from '../../common/onnx/file.js'

export const NETWORK_FILE = 'network.onnx'

/** The server's half of a CSPS model. It holds the bytes that were checked, so the files may change under it. */
export interface MainNetwork {
  readonly description: CspsDescription
  readonly network: Uint8Array
}

/**
 * A CSPS model's version, which is a digest of its network and its binding. A head names the version, and so fixes
 * both.
 */
export function cspsVersion(binding: CspsDescription['binding'], network: Uint8Array): string {
  return createHash('sha256').update(`veil-csps-1:${binding}:`).update(network).digest('hex').slice(0, 16)
}

export async function loadMainNetwork(directory: string, description: CspsDescription): Promise<MainNetwork> {
  const path = join(directory, NETWORK_FILE)
  const { bytes, model, externalData } = await readOnnxFile(path)
  if (externalData.size > 0) {
    throw new VeilError('INVALID_ARGUMENT', `${path} keeps weights in other files, which no version covers.`)
  }
  const version = cspsVersion(description.binding, bytes)
  if (version !== description.version) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${path} under ${description.binding} binding is version ${version}, not ${description.version}.`,
    )
  }
  checkSignature(model, path, { input: description.input.shape, output: description.outputShape })
  return { description, network: bytes }
}
