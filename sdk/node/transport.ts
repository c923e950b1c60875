import type { TlsOptions, Transport } from '../transport/transport.js'
import { isWebAddress, WebSocketTransport } from '../transport/web-socket.js'
import { GrpcTransport } from './grpc.js'
import { dialWith } from './socket.js'
import { tlsFor } from './target.js'

export function openTransport(address: string, tls?: TlsOptions | boolean): Transport {
  return isWebAddress(address)
    ? new WebSocketTransport(address, tls, dialWith(tls && tls !== true ? tls : {}))
    : new GrpcTransport(address, tlsFor(address, tls))
}
