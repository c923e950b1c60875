// Calls over WebSockets, as docs/wire.md describes. A proxy routes a whole socket, so each key set has its own.

import { messageOf, VeilError } from '../../common/errors.js'
import { KEY_SET_HEADER } from '../../common/grpc/contract.js'
import { crossesNetworkInClear } from '../../common/hosts.js'
import { KEY_SET_PARAMETER } from '../../common/web/framing.js'
import { type CallSettings, PLAIN_HINT, type TlsOptions, type Transport } from './transport.js'
import { type Dial, WebLink } from './web-link.js'

export function isWebAddress(address: string): boolean {
  return /^wss?:\/\//i.test(address)
}

/** Parses the address. Errors never quote it, since it may hold a password or a token. */
function parse(address: string): URL {
  const refusal = (fault: string) => new VeilError('INVALID_ARGUMENT', `The server's address ${fault}.`)
  if (!URL.canParse(address)) throw refusal('is not a valid URL')
  const url = new URL(address)
  if (url.username || url.password || url.search || url.hash) {
    throw refusal('must have no password, query or fragment; give a token as `token`')
  }
  return url
}

export class WebSocketTransport implements Transport {
  private readonly url: URL
  /** The open links. A key set can have several, while older ones finish their calls. */
  private readonly links = new Set<{ keySet?: string; link: WebLink }>()

  constructor(
    private readonly address: string,
    tls: TlsOptions | boolean | undefined,
    private readonly dial: Dial,
  ) {
    this.url = parse(address)
    if (tls && this.url.protocol !== 'wss:') {
      throw new VeilError('INVALID_ARGUMENT', `${address} is not encrypted; TLS takes a wss:// address.`)
    }
    if (tls !== false && crossesNetworkInClear(this.url)) {
      throw new VeilError(
        'INVALID_ARGUMENT',
        `${address} is not encrypted, and is beyond this machine. Give a wss:// address. ${PLAIN_HINT}`,
      )
    }
  }

  async *call(call: CallSettings, requests: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array, void> {
    call.signal.throwIfAborted()
    yield* this.linkFor(call.metadata[KEY_SET_HEADER]).call(call, requests)
  }

  close(): void {
    for (const { link } of this.links) link.close()
  }

  private linkFor(keySet: string | undefined): WebLink {
    for (const open of this.links) if (open.keySet === keySet && open.link.takesCalls) return open.link
    const url = new URL(this.url)
    if (keySet) url.searchParams.set(KEY_SET_PARAMETER, keySet)
    try {
      const link: WebLink = new WebLink(
        this.address,
        (events) => this.dial(url, events),
        () => this.links.delete(opened),
      )
      const opened = { keySet, link }
      this.links.add(opened)
      return link
    } catch (cause) {
      throw new VeilError('INVALID_ARGUMENT', `Cannot connect to ${this.address}: ${messageOf(cause)}`, {
        cause,
      })
    }
  }
}
