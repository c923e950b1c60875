// The gRPC server. grpc-js has no option for a server's flow-control window and no way to reset a stream, so one of
// its private methods is wrapped to get at Node's HTTP/2 server. Tests see the effects on the wire, so a release that
// moves the method is noticed.

import type { Http2Server } from 'node:http2'
import type { Socket } from 'node:net'
import { Server, ServerCredentials } from '@grpc/grpc-js'
import { FLOW_WINDOW_BYTES, TRANSPORT_OPTIONS } from '../common/grpc/contract.js'
import { bindGrpc } from '../common/node/listen.js'
import type { Tls } from './identity/tls.js'
import {
  CONNECTION_IDLE_MS,
  type ConnectionLimits,
  mostCallsOf,
  TCP_KEEPALIVE_MS,
} from './limits/connections.js'
import { keepRefusalsInTrailers } from './status-in-trailers.js'
import { guardStreams } from './stream-guards.js'

class RenewableCredentials extends ServerCredentials {
  constructor(tls: Tls) {
    super(tls.demands)
    tls.follow((context) => this.updateSecureContextOptions(context))
  }

  _equals(other: ServerCredentials): boolean {
    return other === this
  }
}

function onHttp2Server(server: Server, configure: (http2: Http2Server) => void): void {
  const internals = server as unknown as { createHttp2Server(credentials: ServerCredentials): Http2Server }
  const create = internals.createHttp2Server.bind(server)
  internals.createHttp2Server = (credentials) => {
    const http2 = create(credentials)
    configure(http2)
    return http2
  }
}

export function createTransport(limits: ConnectionLimits): Server {
  const streams = mostCallsOf(limits)
  const server = new Server({
    ...TRANSPORT_OPTIONS,
    'grpc.max_concurrent_streams': streams,
    'grpc.max_connection_idle_ms': CONNECTION_IDLE_MS,
  })
  onHttp2Server(server, (http2) => {
    http2.maxConnections = limits.connections
    http2.updateSettings({ initialWindowSize: FLOW_WINDOW_BYTES })
    http2.prependListener('connection', (socket: Socket) => socket.setKeepAlive(true, TCP_KEEPALIVE_MS))
    http2.on('session', (session) => session.setLocalWindowSize(FLOW_WINDOW_BYTES))
    guardStreams(http2, streams, limits.idleSeconds * 1000)
    keepRefusalsInTrailers(http2)
  })
  return server
}

/** Gives the address, with the port that was chosen if 0 was asked for. */
export function listen(server: Server, address: string, tls?: Tls): Promise<string> {
  const credentials = tls ? new RenewableCredentials(tls) : ServerCredentials.createInsecure()
  return bindGrpc(server, address, credentials)
}
