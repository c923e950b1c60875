// The server's certificate, for every port. It keeps the last good files during a rotation, whereas grpc-js's own
// watcher refuses every connection while one is half done.

import { createPrivateKey, X509Certificate } from 'node:crypto'
import { createSecureContext, type SecureContextOptions } from 'node:tls'
import type { Reloader } from '../operations/reloader.js'
import type { ServerSettings } from '../settings.js'

export interface Tls {
  /** Whether clients must present a certificate. */
  readonly demands: { requestCert: boolean; rejectUnauthorized: boolean }
  /** Calls `apply` now, and after each rotation. */
  follow(apply: (context: SecureContextOptions) => void): void
}

function checked([cert, key, ca]: Buffer[]): SecureContextOptions {
  if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))) {
    throw new Error("The key is not the certificate's.")
  }
  // Throws if the file holds no certificate, which OpenSSL would take as an empty list of authorities.
  if (ca) new X509Certificate(ca)
  const context = { cert, key, ca, minVersion: 'TLSv1.2' } as const
  createSecureContext(context)
  return context
}

export async function openTls(
  { tlsCert, tlsKey, tlsClientCa }: ServerSettings,
  reloader: Reloader,
): Promise<Tls | undefined> {
  if (!tlsCert || !tlsKey) return undefined
  const followers: Parameters<Tls['follow']>[0][] = []
  let context: SecureContextOptions
  const paths = tlsClientCa ? [tlsCert, tlsKey, tlsClientCa] : [tlsCert, tlsKey]
  await reloader.follow('certificates', paths, (contents) => {
    context = checked(contents)
    for (const apply of followers) apply(context)
  })
  const isMutual = Boolean(tlsClientCa)
  return {
    demands: { requestCert: isMutual, rejectUnauthorized: isMutual },
    follow(apply) {
      followers.push(apply)
      apply(context)
    },
  }
}
