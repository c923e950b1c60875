// What an address says of the way to a server: whether it needs TLS, and whether it goes through a proxy.

import { isIP } from 'node:net'
import { mapProxyName } from '@grpc/grpc-js/build/src/http_proxy.js'
import { hostOf, isThisMachine } from '../../common/hosts.js'
import type { TlsOptions } from '../transport/transport.js'

/** The host of HOST:PORT or of gRPC's dns:///HOST:PORT, without an IPv6 address's brackets. */
export function targetHost(address: string): string {
  const target = address.replace(/^(dns|ipv4|ipv6):(\/\/[^/]*\/)?(?!\d+$)/, '')
  return isIP(target) ? target : hostOf(target)
}

/**
 * The TLS options for a gRPC address, or undefined for a plain connection. Beyond this machine only `false` turns TLS
 * off.
 */
export function tlsFor(address: string, tls?: TlsOptions | boolean): TlsOptions | undefined {
  if (tls) return tls === true ? {} : tls
  const isLocal = address.startsWith('unix:') || isThisMachine(targetHost(address))
  return tls === false || isLocal ? undefined : {}
}

/**
 * The HTTP proxy for a WebSocket, if any. grpc-js reads the environment's settings, so that both transports take the
 * same route.
 */
export function proxyFor({ host }: URL): URL | undefined {
  if (isThisMachine(hostOf(host))) return undefined
  const { target, extraOptions } = mapProxyName({ scheme: 'dns', path: host }, {})
  if (!extraOptions['grpc.http_connect_target']) return undefined
  const [user = '', ...password] = extraOptions['grpc.http_connect_creds']?.split(':') ?? []
  const proxy = new URL(`http://${target.path}`)
  proxy.username = encodeURIComponent(user)
  proxy.password = encodeURIComponent(password.join(':'))
  return proxy
}
