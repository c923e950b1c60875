import { refuse } from '../../common/errors.js'
import { SILENCE_MS, SUBPROTOCOL } from '../../common/web/framing.js'
import type { TlsOptions, Transport } from '../transport/transport.js'
import type { Dial } from '../transport/web-link.js'
import { isWebAddress, WebSocketTransport } from '../transport/web-socket.js'

/** A browser tells a page nothing of why a socket did not open. */
const NOT_OPENED =
  "No connection could be made. Check that it runs with --web-listen, and that --web-origin lists this page's origin."

/** After failures, Firefox waits up to a minute before it even tries to connect. */
const OPENING_MS = 60_000 + SILENCE_MS

const dial: Dial = (url, { onOpen, onFrame, onClose, onError }) => {
  const socket = new WebSocket(url, SUBPROTOCOL)
  socket.binaryType = 'arraybuffer'
  socket.onclose = () => onError(NOT_OPENED)
  socket.onopen = () => {
    socket.onclose = ({ code, reason }) => onClose(code, reason)
    onOpen()
  }
  socket.onmessage = ({ data }) => onFrame(new Uint8Array(data instanceof ArrayBuffer ? data : []))
  return {
    openingMs: OPENING_MS,
    send: (bytes) => socket.send(bytes),
    hold() {},
    close: () => socket.close(),
  }
}

export function openTransport(address: string, tls?: TlsOptions | boolean): Transport {
  if (!crypto.subtle) refuse('Veil needs a secure context: serve this page over HTTPS, or from localhost.')
  if (!isWebAddress(address)) {
    refuse(
      `A browser cannot speak gRPC to ${address}. Give the ws:// or wss:// URL of the server's --web-listen.`,
    )
  }
  if (typeof tls === 'object' && Object.values(tls).some(Boolean)) {
    refuse('A browser chooses certificates itself, so `tls` takes no settings there.')
  }
  return new WebSocketTransport(address, tls, dial)
}
