// Carries the page's calls to the server, byte for byte. A page cannot speak gRPC, and should not hold the caller's
// token or certificate, so this end of its WebSocket adds them.

import { createHash, timingSafeEqual } from 'node:crypto'
import { once } from 'node:events'
import type { IncomingMessage } from 'node:http'
import type { ServiceDefinition } from '@grpc/grpc-js'
import type { WebSocket } from 'ws'
import { VeilError } from '../../common/errors.js'
import {
  CspsInference,
  KEY_SET_HEADER,
  KeyExchange,
  Models,
  OWN_REQUEST_ID_HEADER,
  PhoenixInference,
  REQUEST_ID_HEADER,
} from '../../common/grpc/contract.js'
import { toStatus } from '../../common/node/status.js'
import { KEY_SET_PARAMETER } from '../../common/web/framing.js'
import type { Connection } from '../../sdk/connection.js'
import type { WebCall } from '../../services/web/call.js'
import { Routes } from '../../services/web/routes.js'
import { WebSession } from '../../services/web/session.js'

const MOST_CALLS = 64
const IDLE_MS = 60_000

const asIs = <Bytes>(bytes: Bytes): Bytes => bytes

/** On the wire every method is a two-way stream of bytes. */
const METHODS: ServiceDefinition = Object.fromEntries(
  [Models, KeyExchange, PhoenixInference, CspsInference]
    .flatMap((service) => Object.values(service))
    .map(({ path }) => [
      path,
      {
        path,
        requestStream: true,
        responseStream: true,
        requestSerialize: asIs,
        requestDeserialize: asIs,
        responseSerialize: asIs,
        responseDeserialize: asIs,
      },
    ]),
)

export interface Upstream {
  readonly server: Connection
  /** What a page must give as its token before the relay lends it the caller's credentials. */
  readonly pass?: string
}

function hasPass({ metadata }: WebCall, pass: string): boolean {
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest()
  return timingSafeEqual(digest(String(metadata.get('authorization'))), digest(`Bearer ${pass}`))
}

async function forward(call: WebCall, { server, pass }: Upstream, keySet: string | null): Promise<void> {
  const left = new AbortController()
  call.once('cancelled', () => left.abort())
  const { signal } = left
  const headers = {
    [REQUEST_ID_HEADER]: String(call.metadata.get(OWN_REQUEST_ID_HEADER)),
    ...(keySet && { [KEY_SET_HEADER]: keySet }),
  }
  const requests = call.iterator({ destroyOnReturn: false })
  try {
    if (pass && !hasPass(call, pass))
      throw new VeilError('UNAUTHENTICATED', 'Open the whole address that veil playground printed.')
    for await (const response of server.stream(METHODS[call.getPath()], requests, { signal, headers })) {
      if (!call.write(response)) await once(call, 'drain', { signal })
    }
    call.end()
  } catch (error) {
    call.emit('error', toStatus(error))
  }
}

export function relay(socket: WebSocket, handshake: IncomingMessage, upstream: Upstream): WebSession {
  const keySet = new URLSearchParams(handshake.url?.split('?')[1]).get(KEY_SET_PARAMETER)
  const handler = (call: unknown) => forward(call as WebCall, upstream, keySet)
  const routes = new Routes(MOST_CALLS, IDLE_MS)
  routes.addService(METHODS, Object.fromEntries(Object.keys(METHODS).map((path) => [path, handler])))
  return new WebSession(socket, handshake, { routes, mostCalls: MOST_CALLS, log: { debug() {} } })
}
