// The issuer's public keys, from a file or a URL.

import {
  createLocalJWKSet,
  createRemoteJWKSet,
  customFetch,
  errors,
  type FetchImplementation,
  type JWTVerifyGetKey,
} from 'jose'
import type { Logger } from 'pino'
import { messageOf, VeilError } from '../../common/errors.js'
import { crossesNetworkInClear } from '../../common/hosts.js'
import type { Reloader } from '../operations/reloader.js'

export interface IssuerKeys {
  readonly find: JWTVerifyGetKey
  /** Fetches the keys again, or gives false if that was done a moment ago. */
  refresh?(): Promise<boolean>
}

const MAX_REDIRECTS = 5
const REDIRECT_STATUSES = [301, 302, 303, 307, 308]

/** A URL for the log, without its query, which can hold a credential. */
const shown = ({ origin, pathname }: URL) => origin + pathname

/** Whether a redirect is safe: it leads to TLS, or stays within one origin, or stays on this machine. */
export function mayRedirect(from: URL, to: URL): boolean {
  if (to.protocol === 'https:' || to.origin === from.origin) return true
  const isLocalHttp = (url: URL) => url.protocol === 'http:' && !crossesNetworkInClear(url)
  return isLocalHttp(from) && isLocalHttp(to)
}

/**
 * Fetches with safe redirects. jose follows none and does not report the status, and `fetch` by itself would follow one
 * out of TLS.
 */
const fetchFollowing: FetchImplementation = async (start, options) => {
  let url = new URL(start)
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await fetch(url, options)
    if (response.status === 200) return response
    await response.body?.cancel()
    const location = REDIRECT_STATUSES.includes(response.status) && response.headers.get('location')
    if (!location) throw new Error(`${shown(url)} answers with status ${response.status}.`)
    const next = new URL(location, url)
    if (!mayRedirect(url, next)) {
      throw new Error(`${shown(url)} redirects to ${shown(next)}, which has no TLS.`)
    }
    url = next
  }
  throw new Error(`${shown(new URL(start))} redirects more than ${MAX_REDIRECTS} times.`)
}

function remoteKeys(url: URL, log: Logger): IssuerKeys {
  const keys = createRemoteJWKSet(url, { [customFetch]: fetchFollowing })
  function blameIssuer(error: Error): never {
    if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys) {
      throw error
    }
    log.error({ reason: messageOf(error.cause ?? error) }, 'JWKS could not be fetched')
    throw new VeilError('UNAVAILABLE', "The server cannot get the keys of the token's issuer.")
  }
  return {
    find: (header, token) => keys(header, token).catch(blameIssuer),
    refresh: async () => !keys.coolingDown && keys.reload().then(() => true, blameIssuer),
  }
}

async function localKeys(path: string, reloader: Reloader): Promise<IssuerKeys> {
  let keys: JWTVerifyGetKey
  await reloader.follow('JWKS', [path], ([content]) => {
    keys = createLocalJWKSet(JSON.parse(new TextDecoder().decode(content)))
  })
  return { find: (header, token) => keys(header, token) }
}

export async function openIssuerKeys(jwks: string, reloader: Reloader, log: Logger): Promise<IssuerKeys> {
  const isUrl = /^https?:\/\//i.test(jwks) && URL.canParse(jwks)
  return isUrl ? remoteKeys(new URL(jwks), log) : localKeys(jwks, reloader)
}
