// The gRPC service definitions for bundles, built on generated message code. They have the fields of
// @grpc/proto-loader's definitions that a client uses.

import { services, veil } from 'messages:veil'
import type { IMethod } from 'protobufjs'
import { MESSAGE_OPTIONS } from '../grpc/message-options.js'

function methodAt(path: string, { requestType, responseType }: IMethod): object {
  const [request, response] = [veil.v1[requestType], veil.v1[responseType]]
  return {
    path,
    requestSerialize: (message: object) => request.encode(request.fromObject(message)).finish(),
    responseDeserialize: (bytes: Uint8Array) => response.toObject(response.decode(bytes), MESSAGE_OPTIONS),
  }
}

export const contract: Record<string, Record<string, object>> = {}
for (const [name, { methods }] of Object.entries(services)) {
  const service = `veil.v1.${name}`
  contract[service] = Object.fromEntries(
    Object.entries(methods).map(([method, types]) => [method, methodAt(`/${service}/${method}`, types)]),
  )
}
