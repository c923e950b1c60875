import { decodeProtectedHeader, errors, type JWTPayload, type JWTVerifyOptions, jwtVerify } from 'jose'
import type { Logger } from 'pino'
import { VeilError } from '../../common/errors.js'
import type { Reloader } from '../operations/reloader.js'
import { type IssuerKeys, openIssuerKeys } from './jwks.js'
import { type Caller, modelsInScope } from './model-access.js'

/** Only public-key signatures are accepted, so that nothing in a published key set can sign a token. */
const ALGORITHMS = ['RS', 'PS', 'ES']
  .flatMap((family) => [256, 384, 512].map((bits) => `${family}${bits}`))
  .concat('EdDSA', 'Ed25519')
const CLOCK_SKEW_SECONDS = 5
/** OpenID Connect's own limit. */
const MAX_SUBJECT_LENGTH = 255

/** Verifies a token. One that names no key is tried against every key that fits its algorithm. */
async function verifyByAny(token: string, keys: IssuerKeys, rules: JWTVerifyOptions): Promise<JWTPayload> {
  try {
    return (await jwtVerify(token, keys.find, rules)).payload
  } catch (candidates) {
    if (!(candidates instanceof errors.JWKSMultipleMatchingKeys)) throw candidates
    for await (const key of candidates) {
      const verified = await jwtVerify(token, key, rules).catch((error) => {
        if (!(error instanceof errors.JWSSignatureVerificationFailed)) throw error
      })
      if (verified) return verified.payload
    }
    throw new errors.JWSSignatureVerificationFailed()
  }
}

/**
 * Verifies a token, and fetches the keys again if it may have a new one. jose does that only when a token names an
 * unknown key; without a name, a bad signature is the only sign.
 */
function verify(token: string, keys: IssuerKeys, rules: JWTVerifyOptions): Promise<JWTPayload> {
  return verifyByAny(token, keys, rules).catch(async (error) => {
    const mayBeNew =
      error instanceof errors.JWSSignatureVerificationFailed && !decodeProtectedHeader(token).kid
    if (mayBeNew && (await keys.refresh?.())) return verifyByAny(token, keys, rules)
    throw error
  })
}

/**
 * The error for a refused token. jose's own errors carry its claims, and some quote its header, so none is passed on.
 */
function refusalOf(error: unknown): VeilError {
  if (error instanceof VeilError) return error
  let message = 'The token is not known, or not signed by its issuer.'
  if (error instanceof errors.JWTClaimValidationFailed)
    message = `The token's ${error.claim} is wrong or missing.`
  if (error instanceof errors.JWTExpired) message = 'The token has expired.'
  return new VeilError('UNAUTHENTICATED', message)
}

/** Gives a function from a token to its subject and the models in its scope. `jwks` is a URL or a file. */
export async function openJwtVerifier(
  jwks: string,
  issuer: string,
  audience: string,
  reloader: Reloader,
  log: Logger,
): Promise<(token: string) => Promise<Caller>> {
  const keys = await openIssuerKeys(jwks, reloader, log)
  const rules = {
    issuer,
    audience,
    algorithms: ALGORITHMS,
    requiredClaims: ['exp'],
    clockTolerance: CLOCK_SKEW_SECONDS,
  }
  return async (token) => {
    const { sub, ...claims } = await verify(token, keys, rules).catch((error) => {
      throw refusalOf(error)
    })
    // A lone surrogate would share its UTF-8, and so its keys' folder, with other subjects.
    if (typeof sub === 'string' && /^\P{Cs}+$/u.test(sub) && sub.length <= MAX_SUBJECT_LENGTH)
      return { name: sub, models: modelsInScope(claims) }
    throw new VeilError(
      'UNAUTHENTICATED',
      `The token's sub must be text of 1 to ${MAX_SUBJECT_LENGTH} characters.`,
    )
  }
}
