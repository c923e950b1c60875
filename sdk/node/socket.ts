import { isIP, type Socket as TcpSocket } from 'node:net'
import { type ConnectionOptions, checkServerIdentity } from 'node:tls'
import { HttpsProxyAgent } from 'https-proxy-agent'
import { WebSocket } from 'ws'
import { MAX_FRAME_BYTES, SILENCE_MS, SUBPROTOCOL } from '../../common/web/framing.js'
import type { TlsOptions } from '../transport/transport.js'
import type { Dial } from '../transport/web-link.js'
import { proxyFor } from './target.js'

function secureOptions({ serverName, ...files }: TlsOptions): ConnectionOptions {
  const [ca, cert, key] = [files.ca, files.cert, files.key].map((pem) => (pem ? Buffer.from(pem) : undefined))
  if (!serverName) return { ca, cert, key }
  return {
    ...{ ca, cert, key },
    // TLS forbids an IP address as the server name (SNI).
    servername: isIP(serverName) ? '' : serverName,
    checkServerIdentity: (_, certificate) => checkServerIdentity(serverName, certificate),
  }
}

export function dialWith(tls: TlsOptions): Dial {
  return (url, { onOpen, onFrame, onClose, onError }) => {
    const proxy = proxyFor(url)
    // Closing the socket does not cancel a tunnel that the proxy has yet to answer, so this signal does.
    const closing = new AbortController()
    const agent = proxy && new HttpsProxyAgent(proxy, { signal: closing.signal })
    const options: object = {
      ...secureOptions(tls),
      agent,
      perMessageDeflate: false,
      maxPayload: MAX_FRAME_BYTES,
    }
    const socket = new WebSocket(url, SUBPROTOCOL, options)
    let tcp: TcpSocket | undefined
    let isHeld = true
    const hold = (next = isHeld) => {
      isHeld = next
      tcp?.[isHeld ? 'ref' : 'unref']()
    }
    socket.on('upgrade', (response) => {
      tcp = response.socket
      hold()
    })
    socket.on('open', onOpen)
    socket.on('message', (bytes: Buffer) => onFrame(bytes))
    socket.on('error', ({ message, code }: NodeJS.ErrnoException) => onError(message || String(code)))
    socket.on('close', (code, reason) => onClose(code, String(reason)))
    const close = () => {
      socket.terminate()
      closing.abort()
    }
    return { openingMs: SILENCE_MS, send: (bytes) => socket.send(bytes), hold, close }
  }
}
