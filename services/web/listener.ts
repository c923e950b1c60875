// The port for browsers: an HTTP server that lets in WebSockets from the listed origins, and says if it is ready.

import * as http from 'node:http'
import * as https from 'node:https'
import type { Socket } from 'node:net'
import type { Logger } from 'pino'
import { type ServerOptions, WebSocketServer } from 'ws'
import { listenHttp } from '../../common/node/listen.js'
import { KEY_SET_PARAMETER, MAX_FRAME_BYTES, SUBPROTOCOL } from '../../common/web/framing.js'
import type { Tls } from '../identity/tls.js'
import { type ConnectionLimits, mostCallsOf, TCP_KEEPALIVE_MS } from '../limits/connections.js'
import { Routes } from './routes.js'
import { WebSession } from './session.js'

/** What a WebSession needs of the `ws` server that accepts its socket. Ciphertexts do not compress. */
export const SOCKET_OPTIONS: ServerOptions = {
  maxPayload: MAX_FRAME_BYTES,
  perMessageDeflate: false,
  // Each fragment keeps alive the whole buffer that it was read in.
  maxFragments: 64,
  handleProtocols: () => SUBPROTOCOL,
}

export interface WebOptions extends ConnectionLimits {
  readonly address: string
  readonly origins: readonly string[]
  readonly tls?: Tls
  isReady(): boolean
}

const MAX_LOGGED_ORIGIN_LENGTH = 200

export class WebListener {
  readonly routes: Routes
  private readonly server: http.Server | https.Server
  private readonly sockets = new Set<Socket>()
  private readonly sessions = new Map<Socket, WebSession>()
  private isStopping = false

  constructor(
    private readonly options: WebOptions,
    private readonly log: Logger,
  ) {
    const mostCalls = mostCallsOf(options)
    this.routes = new Routes(mostCalls, options.idleSeconds * 1000)
    this.server = createServer(options)
    this.server.on('connection', (socket: Socket) => {
      this.sockets.add(socket.once('close', () => this.sockets.delete(socket)))
    })
    this.server.on('request', ({ url }, response) => {
      response.setHeader('connection', 'close')
      if (url === '/readyz') response.writeHead(options.isReady() ? 200 : 503).end()
      else
        response
          .writeHead(426, { upgrade: 'websocket' })
          .end(`Connect with a WebSocket, as ${SUBPROTOCOL}.\n`)
    })
    const upgrades = new WebSocketServer({
      ...SOCKET_OPTIONS,
      noServer: true,
      verifyClient: ({ req }, answer) => {
        const refusal = this.refusalOf(req)
        if (refusal) answer(false, ...refusal, { 'Content-Type': 'text/plain' })
        else answer(true)
      },
    })
    this.server.on('upgrade', (request, socket: Socket, head) =>
      upgrades.handleUpgrade(request, socket, head, (accepted) => {
        this.sessions.set(socket, new WebSession(accepted, request, { routes: this.routes, mostCalls, log }))
        socket.once('close', () => this.forget(socket))
      }),
    )
  }

  /** Gives the address, with the port that was chosen if 0 was asked for. */
  async listen(): Promise<string> {
    const address = await listenHttp(this.server, this.options.address)
    // Running out of descriptors fails one accept, and must not end the process.
    this.server.on('error', ({ message }) => this.log.warn({ reason: message }, 'connection not accepted'))
    return address
  }

  /** Stops listening, and resolves when the last call has ended and its socket has closed. */
  async shutDown(): Promise<void> {
    this.isStopping = true
    const closed = new Promise((resolve) => this.server.close(resolve))
    for (const session of this.sessions.values()) session.leave()
    if (this.sessions.size === 0) this.cutOff()
    await closed
  }

  cutOff(): void {
    for (const socket of this.sockets) socket.destroy()
  }

  /**
   * Forgets a closed session. After the last one of a shutdown, it drops the connections that are still in their
   * handshakes.
   */
  private forget(socket: Socket): void {
    this.sessions.delete(socket)
    if (this.isStopping && this.sessions.size === 0) this.cutOff()
  }

  private refusalOf({
    headers,
    url = '',
  }: http.IncomingMessage): [status: number, reason: string] | undefined {
    // A browser always sends its page's origin, and the page cannot change it. Other programs could send any.
    const { origin, 'sec-websocket-protocol': protocols = '' } = headers
    if (origin !== undefined && !this.options.origins.includes(origin)) {
      this.log.warn({ origin: origin.slice(0, MAX_LOGGED_ORIGIN_LENGTH) }, 'origin is not in --web-origin')
      return [403, 'The origin is not in --web-origin.']
    }
    const query = new URLSearchParams(/\?.*/.exec(url)?.[0])
    if ([...query.keys()].some((name) => name !== KEY_SET_PARAMETER)) {
      return [
        400,
        `The URL may have no parameter but ${KEY_SET_PARAMETER}. A token goes in each call's metadata.`,
      ]
    }
    if (!protocols.split(/\s*,\s*/).includes(SUBPROTOCOL))
      return [400, `Ask for the subprotocol ${SUBPROTOCOL}.`]
    return this.isStopping ? [503, 'The server is stopping.'] : undefined
  }
}

function createServer({ tls, connections, idleSeconds }: WebOptions): http.Server | https.Server {
  const idleMs = Math.ceil(idleSeconds * 1000)
  const options = {
    keepAlive: true,
    keepAliveInitialDelay: TCP_KEEPALIVE_MS,
    requestTimeout: idleMs,
    headersTimeout: idleMs,
    connectionsCheckingInterval: idleMs,
  }
  const secure = tls && https.createServer({ ...options, ...tls.demands, handshakeTimeout: idleMs })
  if (secure) tls.follow((context) => secure.setSecureContext(context))
  const server = secure ?? http.createServer(options)
  server.maxConnections = connections
  return server.setTimeout(idleMs)
}
