// Opens a grpc-js channel. It reconnects by itself, and an idle one does not keep the process alive.

import { isIP, isIPv6, type Socket } from 'node:net'
import { checkServerIdentity } from 'node:tls'
import { type ChannelCredentials, type ChannelOptions, Client, credentials } from '@grpc/grpc-js'
import { messageOf, VeilError } from '../../common/errors.js'
import { FLOW_WINDOW_BYTES, TRANSPORT_OPTIONS } from '../../common/grpc/contract.js'
import { isThisMachine } from '../../common/hosts.js'
import type { TlsOptions } from '../transport/transport.js'
import { targetHost } from './target.js'

/**
 * TLS forbids an IP address as the server name (SNI), and grpc-js cannot leave that name out, so this one stands in.
 */
const NAME_FOR_AN_ADDRESS = 'ip-address.invalid'

/**
 * Wraps credentials so that they report each socket. grpc-js shows its sockets only there, through the method that its
 * own xDS package overrides.
 */
function watched(inner: ChannelCredentials, onSocket: (socket: Socket) => void): ChannelCredentials {
  const outer: ChannelCredentials = Object.create(inner)
  outer._createSecureConnector = (...operands) => {
    const connector = inner._createSecureConnector(...operands)
    const connect = connector.connect.bind(connector)
    connector.connect = (socket) => {
      onSocket(socket)
      return connect(socket)
    }
    return connector
  }
  return outer
}

function security(address: string, tls: TlsOptions | undefined): [ChannelCredentials, ChannelOptions] {
  if (!tls) return [credentials.createInsecure(), {}]
  const { serverName } = tls
  const expected = serverName || targetHost(address)
  const [roots, key, chain] = [tls.ca, tls.key, tls.cert].map((pem) => (pem ? Buffer.from(pem) : null))
  const secured = credentials.createSsl(roots, key, chain, {
    checkServerIdentity: (_, certificate) => checkServerIdentity(expected, certificate),
  })
  const names = {
    'grpc.ssl_target_name_override': isIP(expected) ? NAME_FOR_AN_ADDRESS : serverName,
    ...(serverName && { 'grpc.default_authority': isIPv6(serverName) ? `[${serverName}]` : serverName }),
  }
  return [secured, names]
}

export function openChannel(
  address: string,
  tls: TlsOptions | undefined,
  onSocket: (socket: Socket) => void,
): Client {
  try {
    const [secured, names] = security(address, tls)
    return new Client(address, watched(secured, onSocket), {
      ...names,
      ...TRANSPORT_OPTIONS,
      'grpc-node.flow_control_window': FLOW_WINDOW_BYTES,
      // To a proxy, a loopback address means the proxy's own machine.
      'grpc.enable_http_proxy': isThisMachine(targetHost(address)) ? 0 : 1,
      // The SDK retries whole operations, so grpc-js need not keep a copy of what it sent.
      'grpc.enable_retries': 0,
      // With no copy kept, a write ends only when its message is in the socket.
      'grpc.per_rpc_retry_buffer_size': 0,
      'grpc.use_local_subchannel_pool': 1,
      'grpc.initial_reconnect_backoff_ms': 100,
      'grpc.max_reconnect_backoff_ms': 2000,
    })
  } catch (cause) {
    throw new VeilError('INVALID_ARGUMENT', `Cannot connect to ${address}: ${messageOf(cause)}`, { cause })
  }
}
