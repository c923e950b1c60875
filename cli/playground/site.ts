// The page's HTTP server: a fixed table of files, the text example's encoder, and a WebSocket that leads to the Veil server.

import { once } from 'node:events'
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { WebSocketServer } from 'ws'
import { messageOf, VeilError } from '../../common/errors.js'
import { SOCKET_OPTIONS } from '../../services/web/listener.js'
import { cachedEncoder, prepareEncoder } from './encoder.js'
import type { Files } from './files.js'
import { LOOPBACK, refusalOf, SECURITY_HEADERS } from './guards.js'
import { relay, type Upstream } from './relay.js'
import { ENCODER_URL } from './settings.js'

export interface Site {
  readonly url: string
  close(): Promise<void>
}

async function answer(request: IncomingMessage, response: ServerResponse, files: Files): Promise<void> {
  const refusal = refusalOf(request)
  const path = String(request.url).split('?')[0]
  const isForEncoder = path === ENCODER_URL && !refusal
  if (isForEncoder && request.method === 'POST') return prepareEncoder(response)
  const file = request.method === 'GET' && (isForEncoder ? await cachedEncoder() : files.get(path))
  if (file && !refusal) {
    response.writeHead(200, { ...SECURITY_HEADERS, 'content-type': file.type }).end(file.body)
    return
  }
  // Closing the connection spares reading a body.
  const headers = { ...SECURITY_HEADERS, 'content-type': 'text/plain; charset=utf-8', connection: 'close' }
  response.writeHead(refusal ? 403 : 404, headers).end(refusal ?? 'There is nothing here.')
}

async function listen(server: Server, [port, ...others]: readonly number[]): Promise<void> {
  await once(server.listen(port, LOOPBACK), 'listening').catch((cause) => {
    if (others.length > 0) return listen(server, others)
    throw new VeilError('INVALID_ARGUMENT', `Port ${port} cannot be used: ${messageOf(cause)}`, { cause })
  })
}

/** Serves the site on the first of `ports` that is free. 0 stands for any. */
export async function openSite(files: Files, upstream: Upstream, ports: readonly number[]): Promise<Site> {
  const server = createServer((request, response) => answer(request, response, files))
  const sockets = new WebSocketServer({
    ...SOCKET_OPTIONS,
    noServer: true,
    verifyClient: ({ req }, decide) => decide(!refusalOf(req), 403),
  })
  server.on('upgrade', (request, socket, head) =>
    sockets.handleUpgrade(request, socket, head, (accepted) => relay(accepted, request, upstream)),
  )
  await listen(server, ports)
  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/${upstream.pass ? `?pass=${upstream.pass}` : ''}`,
    async close() {
      for (const socket of sockets.clients) socket.terminate()
      server.close().closeAllConnections()
      await once(server, 'close')
    },
  }
}
