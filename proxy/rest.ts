// The Open Inference Protocol over HTTP.

import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import { finished } from 'node:stream/promises'
import { promisify } from 'node:util'
import { unzip } from 'node:zlib'
import { type ErrorCode, refuse, VeilError } from '../common/errors.js'
import { BudgetError, BusyError } from '../common/grpc/status.js'
import { listenHttp } from '../common/node/listen.js'
import type { Operation, ProxyCall } from './calls.js'
import { TooLargeError } from './errors.js'
import type { ModelRef } from './models.js'
import type { Port, PortParts } from './port.js'
import { type Body, JSON_LENGTH_HEADER, parseRequest, responseBody } from './rest-bodies.js'
import { SERVER_METADATA } from './service.js'

/** Longer than clients keep an idle connection, so that none is closed under a request. */
const KEEP_ALIVE_MS = 600_000

const MODEL_PATH = /^\/v2\/models\/([^/]+)(?:\/versions\/([^/]+))?(\/[a-z]+)?$/

const ROUTES: Record<string, Operation> = {
  'GET /v2': 'ServerMetadata',
  'GET /v2/health/live': 'ServerLive',
  'GET /v2/health/ready': 'ServerReady',
  'GET model': 'ModelMetadata',
  'GET model/ready': 'ModelReady',
  'GET model/config': 'ModelConfig',
  'POST model/infer': 'ModelInfer',
}

const STATUSES: Record<ErrorCode, number> = {
  INVALID_ARGUMENT: 400,
  FAILED_PRECONDITION: 400,
  OUT_OF_PLANNED_RANGE: 400,
  UNAUTHENTICATED: 401,
  PERMISSION_DENIED: 403,
  NOT_FOUND: 404,
  ABORTED: 409,
  RESOURCE_EXHAUSTED: 429,
  CANCELLED: 499,
  INTERNAL: 500,
  DATA_LOSS: 500,
  UNIMPLEMENTED: 501,
  BAD_RESPONSE: 502,
  INSECURE_PARAMETERS: 502,
  UNAVAILABLE: 503,
  DEADLINE_EXCEEDED: 504,
}

function routeOf({ method, url = '' }: IncomingMessage): { operation?: Operation; ref: ModelRef } {
  const path = url.split('?')[0].replace(/\/$/, '')
  const [, name, version, action = ''] = MODEL_PATH.exec(path) ?? []
  return { operation: ROUTES[`${method} ${name ? `model${action}` : path}`], ref: { name, version } }
}

export async function listenRest(address: string, parts: PortParts): Promise<Port> {
  const respond: RequestListener = async (request, response) => {
    const { operation, ref } = routeOf(request)
    const { host, origin, authorization } = request.headers
    const left = new AbortController()
    response.on('close', () => {
      left.abort()
      // Once the proxy is stopping, a connection does not wait for another request.
      if (!server.listening) server.closeIdleConnections()
    })
    const arrival = { protocol: 'http', operation, host, origin, authorization, signal: left.signal } as const
    await parts.calls
      .run(arrival, async (call) => send(response, 200, await answer(parts, operation, ref, request, call)))
      .catch((error) => sendError(response, error, operation))
  }
  const options = { keepAliveTimeout: KEEP_ALIVE_MS }
  const server = parts.tls
    ? createTlsServer({ ...options, ...parts.tls }, respond)
    : createServer(options, respond)
  return {
    address: await listenHttp(server, address),
    drain: () => new Promise((resolve) => server.close(() => resolve())),
    cutOff: () => server.closeAllConnections(),
  }
}

async function answer(
  { service, maxRequestBytes }: PortParts,
  operation: Operation | undefined,
  ref: ModelRef,
  request: IncomingMessage,
  call: ProxyCall,
): Promise<Body> {
  switch (operation) {
    case 'ServerLive':
      return { json: { live: true } }
    case 'ServerReady':
      await service.assertReady()
      // The specification names this field `live`, and KServe's client reads `ready`.
      return { json: { live: true, ready: true } }
    case 'ServerMetadata':
      return { json: SERVER_METADATA }
    case 'ModelReady':
      await service.assertModelReady(ref, call)
      return { json: { name: ref.name, ready: true } }
    case 'ModelMetadata':
      return { json: await service.metadata(ref, call) }
    case 'ModelConfig':
      return { json: inSnakeCase(await service.config(ref, call)) }
    case 'ModelInfer': {
      const body = await readBody(request, maxRequestBytes)
      const parsed = parseRequest(body, request.headers[JSON_LENGTH_HEADER]?.toString())
      return responseBody(parsed, ref.name, await service.infer({ ...ref, ...parsed }, call))
    }
    default:
      throw new VeilError(
        'NOT_FOUND',
        'The proxy has no such path and method. To infer, POST /v2/models/NAME/infer.',
      )
  }
}

/** Renames fields to snake case, which is how Triton writes a protobuf message as JSON. */
function inSnakeCase(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inSnakeCase)
  if (!(value instanceof Object)) return value
  const renamed = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [renamed(key), inSnakeCase(field)]))
}

/**
 * Reads and decompresses a body of at most `limit` bytes. Any more is read and dropped, so that a caller that is still
 * sending sees the refusal.
 */
async function readBody(request: IncomingMessage, limit: number): Promise<Buffer> {
  const tooLarge = () => new TooLargeError(`The request is over the limit of ${limit} bytes.`)
  const { 'content-length': declared, 'content-encoding': encoding = 'identity' } = request.headers
  if (Number(declared) > limit) throw tooLarge()
  if (!['identity', 'gzip', 'deflate'].includes(encoding))
    refuse('A request may be compressed with gzip or deflate.')
  const chunks: Buffer[] = []
  let size = 0
  await new Promise((resolve, reject) => {
    request.on('data', (chunk: Buffer) => {
      size += chunk.length
      if (size <= limit) chunks.push(chunk)
      else if (size - chunk.length <= limit) reject(tooLarge())
    })
    finished(request).then(resolve, reject)
  }).catch((error) => {
    chunks.length = 0
    throw error
  })
  const body = Buffer.concat(chunks.splice(0))
  if (encoding === 'identity') return body
  return promisify(unzip)(body, { maxOutputLength: limit }).catch(({ code }) => {
    if (code === 'ERR_BUFFER_TOO_LARGE') throw tooLarge()
    refuse(`The request is not in ${encoding}.`)
  })
}

function send(response: ServerResponse, status: number, { json, raw = [] }: Body): void {
  const head = Buffer.from(JSON.stringify(json))
  const body = Buffer.concat([head, ...raw])
  response.writeHead(status, {
    'content-type': raw.length > 0 ? 'application/octet-stream' : 'application/json',
    'content-length': body.length,
    'cache-control': 'no-store',
    'x-content-type-options': 'nosniff',
    ...(raw.length > 0 && { [JSON_LENGTH_HEADER]: head.length }),
  })
  response.end(body)
}

function sendError(response: ServerResponse, error: VeilError, operation?: Operation): void {
  const { code, message } = error
  if (error instanceof BusyError) response.setHeader('retry-after', Math.ceil(error.retryAfterMs / 1000))
  if (error instanceof BudgetError) response.setHeader('retry-after', Math.ceil(error.resetSeconds))
  if (code === 'UNAUTHENTICATED') response.setHeader('www-authenticate', 'Bearer')
  const isProbe = operation === 'ServerReady' || operation === 'ModelReady'
  const json = { error: message, code, ...(isProbe && { ready: false }) }
  send(response, error instanceof TooLargeError ? 413 : STATUSES[code], { json })
}
