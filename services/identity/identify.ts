// Identifies callers. One source of identity decides, and a call that fails it never falls back on another: behind a
// gateway, a call without a token would otherwise pass as the gateway. Each source has its own prefix, so names cannot
// collide.

import type { Metadata, ServerUnaryCall } from '@grpc/grpc-js'
import type { Logger } from 'pino'
import { VeilError } from '../../common/errors.js'
import type { Reloader } from '../operations/reloader.js'
import { exposedAddress, type ServerSettings } from '../settings.js'
import { certificateName, FORWARDED_HEADER, forwardedName } from './certificates.js'
import { type Caller, openModelAccess } from './model-access.js'
import { openTokensFile } from './tokens-file.js'

export type Credentials = Pick<ServerUnaryCall<unknown, unknown>, 'metadata' | 'getAuthContext'>

/** Gives the caller, or throws UNAUTHENTICATED. */
export type Identify = (call: Credentials) => Caller | Promise<Caller>

function unauthenticated(message: string): never {
  throw new VeilError('UNAUTHENTICATED', message)
}

export function bearerOf(metadata: Metadata): string | undefined {
  return /^bearer +(\S+)$/i.exec(metadata.get('authorization').join())?.[1]
}

async function byToken(settings: ServerSettings, reloader: Reloader, log: Logger): Promise<Identify> {
  const { tokensFile, jwks, jwtIssuer = '', jwtAudience = '' } = settings
  const ownerOf = tokensFile ? await openTokensFile(tokensFile, reloader) : undefined
  const subjectOf = jwks
    ? await (await import('./jwt.js')).openJwtVerifier(jwks, jwtIssuer, jwtAudience, reloader, log)
    : undefined
  return async ({ metadata }) => {
    const token = bearerOf(metadata)
    if (!token) unauthenticated('The call needs a bearer token.')
    const owner = ownerOf?.(token)
    if (owner) return { ...owner, name: `token:${owner.name}` }
    if (!subjectOf) unauthenticated('The token is not known.')
    const subject = await subjectOf(token)
    return { ...subject, name: `jwt:${jwtIssuer}#${subject.name}` }
  }
}

const byMesh: Identify = ({ metadata }) => {
  const name = forwardedName(metadata.get(FORWARDED_HEADER).join())
  return name
    ? { name: `mesh:${name}` }
    : unauthenticated(`The call needs a well-formed ${FORWARDED_HEADER} that names a caller.`)
}

const byCertificate: Identify = (call) => {
  const certificate = call.getAuthContext().sslPeerCertificate
  const name = certificate && certificateName(certificate.raw)
  return name
    ? { name: `cert:${name}` }
    : unauthenticated('The call needs a client certificate that names a caller.')
}

interface Identity {
  readonly source: string
  readonly identify: Identify
}

export async function openIdentity(
  settings: ServerSettings,
  reloader: Reloader,
  log: Logger,
): Promise<Identity> {
  const { source, identify } = await openSource(settings, reloader, log)
  if (!settings.modelAccess) return { source, identify }
  const narrowed = await openModelAccess(settings.modelAccess, reloader)
  return { source, identify: async (call) => narrowed(await identify(call)) }
}

async function openSource(settings: ServerSettings, reloader: Reloader, log: Logger): Promise<Identity> {
  if (settings.tokensFile || settings.jwks) {
    return { source: 'token', identify: await byToken(settings, reloader, log) }
  }
  if (settings.trustMeshIdentity) return { source: 'mesh', identify: byMesh }
  if (settings.tlsClientCa) return { source: 'certificate', identify: byCertificate }
  const exposed = exposedAddress(settings)
  if (exposed && !settings.allowAnonymous) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${exposed} is beyond loopback, and callers would not be authenticated. Give --tokens-file, ` +
        '--jwks, --tls-client-ca or --trust-mesh-identity, or else --allow-anonymous.',
    )
  }
  return { source: 'anonymous', identify: () => ({ name: 'anonymous' }) }
}
