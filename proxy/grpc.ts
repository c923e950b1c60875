// The Open Inference Protocol over gRPC.

import { promisify } from 'node:util'
import {
  type handleClientStreamingCall,
  Server,
  ServerCredentials,
  type ServiceDefinition,
} from '@grpc/grpc-js'
import { loadSync } from '@grpc/proto-loader'
import { refuse, VeilError } from '../common/errors.js'
import type { ModelInferRequest__Output } from '../common/generated/inference/ModelInferRequest.js'
import type { ModelInferResponse } from '../common/generated/inference/ModelInferResponse.js'
import { MESSAGE_OPTIONS } from '../common/grpc/message-options.js'
import { bindGrpc } from '../common/node/listen.js'
import { toStatus } from '../common/node/status.js'
import { packagePath } from '../common/paths.js'
import type { Operation, ProxyCall } from './calls.js'
import type { ModelRef } from './models.js'
import type { Port, PortParts } from './port.js'
import { type InferenceService, SERVER_METADATA } from './service.js'
import { checkHeader, contentsField, fromList, fromRaw, type OutputTensor, toRaw } from './tensors.js'

export const INFERENCE = loadSync(packagePath('proto/inference/inference.proto'), MESSAGE_OPTIONS)[
  'inference.GRPCInferenceService'
] as ServiceDefinition

type Handler = (request: never, call: ProxyCall) => Promise<object>

function handlersOf(service: InferenceService): Record<Operation, Handler> {
  const readiness = (check: Promise<void>) =>
    check.then(
      () => ({ ready: true }),
      (error) => (error instanceof VeilError ? { ready: false } : Promise.reject(error)),
    )
  return {
    ServerLive: async () => ({ live: true }),
    ServerReady: () => readiness(service.assertReady()),
    ServerMetadata: async () => SERVER_METADATA,
    ModelReady: (ref: ModelRef, call) => readiness(service.assertModelReady(ref, call)),
    ModelMetadata: (ref: ModelRef, call) => service.metadata(ref, call),
    ModelConfig: async (ref: ModelRef, call) => ({ config: await service.config(ref, call) }),
    ModelInfer: (request: ModelInferRequest__Output, call) => infer(service, request, call),
  }
}

async function infer(
  service: InferenceService,
  request: ModelInferRequest__Output,
  call: ProxyCall,
): Promise<ModelInferResponse> {
  const { modelName, modelVersion, id, rawInputContents: raw } = request
  const isRaw = raw.length > 0
  if (isRaw && raw.length !== request.inputs.length)
    refuse('raw_input_contents must have one entry for each input.')
  const inputs = request.inputs.map((tensor, at) => {
    const header = checkHeader(tensor)
    return isRaw
      ? fromRaw(header, raw[at])
      : fromList(header, tensor.contents?.[contentsField(header.datatype)] ?? [])
  })
  const wanted = request.outputs.map(({ name }) => name)
  const { version, outputs } = await service.infer(
    { name: modelName, version: modelVersion, inputs, outputs: wanted },
    call,
  )
  return {
    modelName,
    modelVersion: version,
    id,
    outputs: outputs.map((tensor) => {
      const { name, datatype, shape } = tensor
      return { name, datatype, shape: [...shape], contents: isRaw ? null : contentsOf(tensor) }
    }),
    rawOutputContents: isRaw ? outputs.map(toRaw) : [],
  }
}

function contentsOf({ datatype, data }: OutputTensor): object {
  return {
    [contentsField(datatype)]: datatype === 'BYTES' ? data.map((text) => Buffer.from(String(text))) : data,
  }
}

/**
 * Each method is served as a stream of requests, which is the same on the wire. Its handler then runs when the headers
 * arrive, so a call that is refused has nothing read into memory.
 */
function serve(
  { calls }: PortParts,
  operation: Operation,
  handle: Handler,
): handleClientStreamingCall<never, object> {
  return (stream, reply) => {
    const left = new AbortController()
    stream.on('cancelled', () => left.abort())
    const { origin, authorization } = stream.metadata.getMap()
    const peer = { host: stream.getHost(), origin, authorization }
    calls
      .run({ protocol: 'grpc', operation, ...peer, signal: left.signal }, async (call) => {
        for await (const request of stream) return handle(request as never, call)
        refuse('The call has no request.')
      })
      .then(
        (response) => reply(null, response),
        (error) => reply(toStatus(error)),
      )
  }
}

export async function listenGrpc(address: string, parts: PortParts): Promise<Port> {
  const { tls, service, maxRequestBytes } = parts
  const server = new Server({ 'grpc.max_receive_message_length': maxRequestBytes })
  for (const [operation, handle] of Object.entries(handlersOf(service))) {
    const method = { ...INFERENCE[operation], requestStream: true }
    server.addService({ [operation]: method }, { [operation]: serve(parts, operation as Operation, handle) })
  }
  const credentials = tls
    ? ServerCredentials.createSsl(null, [{ cert_chain: tls.cert, private_key: tls.key }])
    : ServerCredentials.createInsecure()
  return {
    address: await bindGrpc(server, address, credentials),
    drain: () => promisify(server.tryShutdown).call(server),
    cutOff: () => server.forceShutdown(),
  }
}
