// A caller's name from its certificate, whether this server checked it or a proxy did.

import { X509Certificate } from 'node:crypto'

export const FORWARDED_HEADER = 'x-forwarded-client-cert'

/**
 * A certificate's URIs, such as a SPIFFE id, are its name if it has any. Otherwise the name is its subject and all its
 * hosts together.
 */
function nameOf(uris: string[], subject: string | undefined, hosts: string[]): string {
  if (uris.length > 0) return uris.join(' ')
  return [subject, ...hosts.map((host) => `DNS=${host}`)].filter(Boolean).join(';')
}

/** The caller that a certificate names, or an empty string if it names nobody. */
export function certificateName(der: Uint8Array): string {
  const { subject, subjectAltName = '' } = new X509Certificate(der)
  // Node escapes the commas inside a name.
  const names = subjectAltName.split(', ')
  const ofKind = (kind: string) =>
    names.filter((name) => name.startsWith(kind)).map((name) => name.slice(kind.length))
  return nameOf(ofKind('URI:'), subject?.replaceAll('\n', ','), ofKind('DNS:'))
}

const PAIR = / *(\w+)=(?:"((?:[^"\\]|\\.)*)"|([^",;]*))([,;]|$)/gy

/**
 * Reads Envoy's x-forwarded-client-cert: elements between commas, each of KEY=VALUE pairs between semicolons. Only
 * the last element counts, since the nearest proxy wrote it. The whole header must parse, or a caller's open quote
 * could swallow that element. Empty when it is malformed or names nobody.
 */
export function forwardedName(header: string): string {
  let element: { key: string; value: string }[] = []
  for (const [, key, quoted, bare, separator] of header.matchAll(PAIR)) {
    element.push({ key: key.toLowerCase(), value: quoted?.replaceAll('\\"', '"') ?? bare })
    if (separator === ',') element = []
    if (separator) continue
    const all = (wanted: string) =>
      element.flatMap(({ key, value }) => (key === wanted && value ? value : []))
    return nameOf(all('uri'), all('subject')[0], all('dns'))
  }
  return ''
}
