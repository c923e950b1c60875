import { readFile } from 'node:fs/promises'
import { download } from '../download.js'

export { readOnnxFile } from '../../common/onnx/file.js'

/** From a path, or from an http, https or file URL. */
export function readBytes(source: string | URL, signal?: AbortSignal): Promise<Uint8Array> {
  if (/^https?:\/\//i.test(`${source}`)) return download(source, signal)
  return readFile(/^file:/i.test(`${source}`) ? new URL(source) : source, { signal })
}
