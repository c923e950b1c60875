// A real `veil proxy` on loopback, and callers of its two ports.

import { once } from 'node:events'
import * as http from 'node:http'
import * as https from 'node:https'
import { buffer } from 'node:stream/consumers'
import { credentials, Metadata, makeGenericClientConstructor } from '@grpc/grpc-js'
import { spawnListener } from '../../cli/server-process.js'
import { INFERENCE } from '../../proxy/grpc.js'
import { atEnd, newFolder } from './server.js'

export const BOTH_PORTS = ['--http-listen', '127.0.0.1:0', '--grpc-listen', '127.0.0.1:0']

export const tensor = (name, datatype, data, shape = [data.length]) => ({ name, datatype, shape, data })

/** Starts a proxy, with functions that call it. With `ca`, they use TLS. */
export async function startProxy(server, flags = [], { ca = undefined, keyDir = newFolder() } = {}) {
  const log = []
  const proxy = await spawnListener(
    ['proxy', '--server', server, '--key-dir', keyDir, '--log-level', 'debug', ...BOTH_PORTS, ...flags],
    (line) => log.push(line),
  )
  atEnd(() => proxy.stop('SIGKILL'))

  /** Makes an HTTP request. A body that is not a Buffer is sent as JSON. */
  async function rest(path, body = undefined, headers = {}) {
    const url = `${ca ? 'https' : 'http'}://${proxy.httpAddress}${path}`
    const options = { method: body ? 'POST' : 'GET', headers, ca, servername: 'localhost' }
    const request = (ca ? https : http).request(url, options)
    request.end(body && (Buffer.isBuffer(body) ? body : JSON.stringify(body)))
    const [response] = await once(request, 'response')
    const bytes = await buffer(response)
    const length = Number(response.headers['inference-header-content-length'] ?? bytes.length)
    const json = JSON.parse(bytes.toString('utf8', 0, length))
    return { status: response.statusCode, headers: response.headers, json, raw: bytes.subarray(length) }
  }

  /** Each output's data by its name. */
  async function infer(model, ...inputs) {
    const { status, json } = await rest(`/v2/models/${model}/infer`, { inputs })
    if (status !== 200) throw Object.assign(new Error(json.error), { status, code: json.code })
    return Object.fromEntries(json.outputs.map(({ name, data }) => [name, data]))
  }

  function grpc(method, request = {}, headers = {}, options = {}) {
    const security = ca ? credentials.createSsl(ca) : credentials.createInsecure()
    const client = new (makeGenericClientConstructor(INFERENCE, ''))(proxy.grpcAddress, security, {
      ...(ca && { 'grpc.ssl_target_name_override': 'localhost' }),
      ...options,
    })
    return new Promise((resolve, reject) =>
      client[method](request, Metadata.fromHttp2Headers(headers), (error, response) =>
        error ? reject(error) : resolve(response),
      ),
    ).finally(() => client.close())
  }

  return { ...proxy, log, keyDir, rest, infer, grpc }
}
