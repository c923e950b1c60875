// This process holds the caller's credentials, and any site that the browser has open can send requests to loopback.
// So it answers only its own page.

import type { IncomingMessage } from 'node:http'

export const LOOPBACK = '127.0.0.1'

const POLICY = [
  "default-src 'none'",
  "script-src 'self' 'wasm-unsafe-eval'",
  "worker-src 'self' blob:",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // The browser itself then refuses to turn a string into markup.
  "require-trusted-types-for 'script'",
  'trusted-types default',
]

export const SECURITY_HEADERS = {
  'content-security-policy': POLICY.join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
}

/**
 * Says why a request is refused, if it is. A site that points its own name at loopback (DNS rebinding) still sends that
 * name in `Host`.
 */
export function refusalOf({ headers, socket }: IncomingMessage): string | undefined {
  const own = [LOOPBACK, 'localhost']
    .map((name) => new URL(`http://${name}:${socket.localPort}`))
    .find(({ host }) => host === headers.host)
  if (!own) return `The playground answers only at http://${LOOPBACK}:${socket.localPort}/.`
  // Browsers leave `Origin` out of a plain GET, and never out of a WebSocket's handshake.
  const origin = headers.origin ?? (headers.upgrade ? undefined : own.origin)
  return origin === own.origin ? undefined : 'The playground answers only its own page.'
}
