import { EventEmitter } from 'node:events'
import type { Server, ServiceDefinition, UntypedServiceImplementation } from '@grpc/grpc-js'
import type { MessageTypeDefinition } from '@grpc/proto-loader'
import { ReflectionService } from '@grpc/reflection'
import { service as Health } from 'grpc-health-check'
import descriptor from 'protobufjs/ext/descriptor/index.js'
import { loadContract } from '../common/node/protos.js'
import type { Calls } from './calls.js'

type MessageType = MessageTypeDefinition<object, object>

/** Repairs two faults in protobufjs's descriptors that tools such as grpcurl refuse. */
function repaired(bytes: Buffer): Buffer {
  const file = descriptor.FileDescriptorProto.decode(bytes)
  for (const message of (file as descriptor.IFileDescriptorProto).messageType ?? []) {
    const { field = [], nestedType = [], reservedRange = [] } = message
    // It writes a range's last number, where a descriptor has the one after.
    for (const range of reservedRange) range.end = (range.end as number) + 1
    // It names a map's entry `Statuses`, and not `StatusesEntry`.
    for (const entry of nestedType.filter(({ options }) => options?.mapEntry)) {
      for (const map of field.filter(({ typeName }) => typeName === entry.name)) map.typeName += 'Entry'
      entry.name += 'Entry'
    }
  }
  return Buffer.from(descriptor.FileDescriptorProto.encode(file).finish())
}

/**
 * Serves the reflection library's handler under the rules of every other call. By itself it answers anyone, and without
 * back-pressure.
 */
function guarded(calls: Calls, serve: (stream: object) => void) {
  return calls.duplex(async (requests, send) => {
    const answers: unknown[] = []
    const stream = Object.assign(new EventEmitter(), { write: (answer: unknown) => answers.push(answer) })
    serve(stream)
    for await (const request of requests) {
      stream.emit('data', request)
      for (const answer of answers.splice(0)) await send(answer)
    }
  })
}

/** Describes Veil's services and the health service, with field names as the .proto files spell them. */
export function addReflection(server: Server, calls: Calls): void {
  // Any one message carries the descriptors of all the files that were loaded with it.
  const withFilesOf = (type: MessageType) => ({
    ...type,
    fileDescriptorProtos: type.fileDescriptorProtos.map(repaired),
  })
  const veil = withFilesOf(loadContract({ keepCase: true })['veil.v1.ModelRef'] as MessageType)
  const health = withFilesOf(Health.Check.requestType as MessageType)
  new ReflectionService({ veil, health }).addToServer({
    addService(service: ServiceDefinition, { ServerReflectionInfo }: UntypedServiceImplementation) {
      const serve = ServerReflectionInfo as (stream: object) => void
      server.addService(service, { ServerReflectionInfo: guarded(calls, serve) })
    },
  })
}
