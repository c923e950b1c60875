// A web server for bundled apps, which counts what they download.

import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { extname, join } from 'node:path'
import { promisify } from 'node:util'
import { gzip } from 'node:zlib'
import { unlessMissing } from '../../common/files.js'

/** The strictest Content-Security-Policy that the SDK can work under. */
const POLICY =
  "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src blob:; connect-src 'self' ws://127.0.0.1:*; img-src data:"
const TYPES: Record<string, string> = { '.html': 'text/html', '.js': 'text/javascript' }

export interface Site {
  readonly origin: string
  /** The size under gzip of each script sent, by path. The SDK's WebAssembly is inside its scripts. */
  readonly scripts: Map<string, number>
  close(): void
}

export async function startSite(folder: string): Promise<Site> {
  const scripts = new Map<string, number>()
  const server = createServer(async ({ url = '/' }, response) => {
    const path = new URL(url, 'http://site').pathname.replace(/\/$/, '/index.html')
    const content = await unlessMissing(readFile(join(folder, path)))
    if (!content) return void response.writeHead(404).end()
    const body = await promisify(gzip)(content)
    if (extname(path) === '.js') scripts.set(path, body.length)
    response.writeHead(200, {
      'content-type': TYPES[extname(path)] ?? 'application/octet-stream',
      'content-encoding': 'gzip',
      'content-security-policy': POLICY,
    })
    response.end(body)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  return { origin, scripts, close: () => void server.close().closeAllConnections() }
}
