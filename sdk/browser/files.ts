import { messageOf, VeilError } from '../../common/errors.js'
import { decodeModel, type OnnxFile } from '../../common/onnx/protobuf.js'
import { download } from '../download.js'

export { download as readBytes }

/** In a page, a path is a URL. The model must hold its own weights. */
export async function readOnnxFile(url: string): Promise<OnnxFile> {
  const bytes = await download(url).catch((cause) => {
    throw new VeilError('INVALID_ARGUMENT', `Cannot read the model ${url}: ${messageOf(cause)}`, { cause })
  })
  return { bytes, model: decodeModel(bytes, url), externalData: new Map() }
}
