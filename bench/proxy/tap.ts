// A gRPC relay in front of the proxy, which shows each inference to the benchmark. perf_analyzer can only compare all of
// a response's bytes, and scores and request ids differ from call to call.

import { promisify } from 'node:util'
import {
  credentials,
  type handleUnaryCall,
  makeGenericClientConstructor,
  Server,
  ServerCredentials,
} from '@grpc/grpc-js'
import type { ModelInferRequest__Output } from '../../common/generated/inference/ModelInferRequest.js'
import type { ModelInferResponse__Output } from '../../common/generated/inference/ModelInferResponse.js'
import { INFERENCE } from '../../proxy/grpc.js'
import { checkHeader, fromRaw, type InputTensor, type TensorHeader } from '../../proxy/tensors.js'

/** Each tensor's elements, by its name. */
export type Tensors = Record<string, InputTensor['data']>

function tensorsOf(headers: readonly TensorHeader<string>[], raw: readonly Buffer[]): Tensors {
  return Object.fromEntries(headers.map((each, at) => [each.name, fromRaw(checkHeader(each), raw[at]).data]))
}

/** `outputs` is absent for a call that failed. */
export async function startTap(target: string, onInference: (inputs: Tensors, outputs?: Tensors) => void) {
  const client = new (makeGenericClientConstructor(INFERENCE, ''))(target, credentials.createInsecure())
  const relay =
    (method: string): handleUnaryCall<ModelInferRequest__Output, ModelInferResponse__Output> =>
    ({ request }, reply) =>
      client[method](request, (error: Error | null, response?: ModelInferResponse__Output) => {
        if (method === 'ModelInfer') {
          onInference(
            tensorsOf(request.inputs, request.rawInputContents),
            response && tensorsOf(response.outputs, response.rawOutputContents),
          )
        }
        reply(error, response)
      })
  const server = new Server()
  server.addService(INFERENCE, Object.fromEntries(Object.keys(INFERENCE).map((name) => [name, relay(name)])))
  const port = await promisify(server.bindAsync).call(
    server,
    '127.0.0.1:0',
    ServerCredentials.createInsecure(),
  )
  return {
    address: `127.0.0.1:${port}`,
    close(): void {
      server.forceShutdown()
      client.close()
    },
  }
}
