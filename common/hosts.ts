// Tells loopback addresses from others. Clients and the server both demand TLS for all others.

const OCTET = '(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)'
/** Anything looser, such as 127.0.0.256, would be looked up as a name. */
const LOOPBACK_IPV4 = new RegExp(`^127(\\.${OCTET}){3}$`)
/** As a URL spells them: ::1, and 127.0.0.0/8 mapped into IPv6. */
const LOOPBACK_IPV6 = /^\[::(1|ffff:7f[\da-f]{2}:[\da-f]+)\]$/

export function portOf(address: string): number {
  return Number(address.split(':').at(-1))
}

/** The host of HOST:PORT, without an IPv6 address's brackets. */
export function hostOf(address: string): string {
  return address.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1')
}

/**
 * Whether a host is a loopback address or `localhost`. No other name counts, whatever it resolves to. Give IPv6 without
 * brackets.
 */
export function isLoopbackHost(host: string): boolean {
  if (host.toLowerCase() === 'localhost' || LOOPBACK_IPV4.test(host)) return true
  const url = `http://[${host}]`
  return /^[\da-f:.]+$/i.test(host) && URL.canParse(url) && LOOPBACK_IPV6.test(new URL(url).host)
}

/** The same for HOST:PORT, or a URL's `host`. */
export function isLoopback(address: string): boolean {
  return isLoopbackHost(hostOf(address))
}

/**
 * Whether connecting to this host stays on this machine. That includes the wildcard addresses that servers listen on.
 */
export function isThisMachine(host: string): boolean {
  return isLoopbackHost(host) || host === '0.0.0.0' || host === '::'
}

/** Whether a request to this http:// or ws:// URL would cross a network without TLS. */
export function crossesNetworkInClear({ protocol, host }: URL): boolean {
  return (protocol === 'http:' || protocol === 'ws:') && !isThisMachine(hostOf(host))
}
