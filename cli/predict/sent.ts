// Describes a request, using only the bytes that were handed to the network. So a decoy is listed like any other input,
// which is how the server sees it.

import {
  CspsInference,
  HEALTH_CHECK_PATH,
  KeyExchange,
  Models,
  PhoenixInference,
} from '../../common/grpc/contract.js'

export interface Content {
  readonly what: string
  /** All that the message says in the clear. Keys, ciphertexts and tensors are left out. */
  readonly fields?: object
}

const QUESTIONS = new Map([
  [Models.ListModels.path, 'question about models'],
  [Models.DescribeModel.path, 'question about models'],
  [KeyExchange.GetKeySetStatus.path, 'question about a key set'],
  [KeyExchange.CommitKeySet.path, 'end of a key upload'],
  [KeyExchange.DeleteKeySet.path, 'deletion of a key set'],
])
const METHODS = [Models, KeyExchange].flatMap((service) => Object.values(service))

export function contentOfHeaders(path: string, metadata: Readonly<Record<string, string>>): Content {
  const { authorization, ...others } = metadata
  const fields = { ...others, ...(authorization && { authorization: '(a bearer token)' }) }
  return { what: path === HEALTH_CHECK_PATH ? 'check of the link' : 'headers of a call', fields }
}

/**
 * Describes one message. `earlier` describes the call's previous one, since a chunk does not say what it is part of.
 */
export function contentOfMessage(path: string, bytes: Buffer, earlier: string | undefined): Content {
  if (path === PhoenixInference.Predict.path) {
    const { header, refresh } = PhoenixInference.Predict.requestDeserialize(bytes)
    if (header) return { what: 'header of a prediction', fields: header }
    if (refresh) return { what: 'header of a refresh', fields: refresh }
    return { what: earlier?.endsWith('refresh') ? 'encrypted answer to a refresh' : 'encrypted inputs' }
  }
  if (path === KeyExchange.UploadKeyPart.path) {
    const { header } = KeyExchange.UploadKeyPart.requestDeserialize(bytes)
    return header ? { what: 'header of a key part', fields: header } : { what: 'public evaluation keys' }
  }
  if (path === CspsInference.Infer.path) {
    const { model, frames } = CspsInference.Infer.requestDeserialize(bytes)
    return {
      what: 'CSPS frames, each bound to a secret',
      fields: { model, frames: frames.map(({ id }) => id) },
    }
  }
  const method = METHODS.find((each) => each.path === path)
  return { what: QUESTIONS.get(path) ?? 'unknown request', fields: method?.requestDeserialize(bytes) }
}
