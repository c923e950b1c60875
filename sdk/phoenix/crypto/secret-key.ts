// A secret key as the vault stores it: a magic word, the format's version, a SHA-256 digest of the parameters and
// the key, then the key's coefficients, each −1, 0 or 1 in a signed byte.

import { sha256Bytes } from '#platform/digests'
import { hex, utf8 } from '../../../common/bytes.js'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { VeilError } from '../../../common/errors.js'
import { SealContext } from '../../../common/seal/context.js'
import { readPlaintext } from '../../../common/seal/format.js'
import { SealInstance } from '../../../common/seal/instance.js'
import { Ring } from './ring.js'

const MAGIC = utf8('veil-sk')
const FORMAT_VERSION = 1
const DIGEST_START = MAGIC.length + 1
const KEY_START = DIGEST_START + 32

/**
 * The degree of the ring in which node-seal makes keys. A key's coefficients are independent and depend on no prime, so
 * a few such keys end to end are a key for a large ring, whose context would take many times longer to build.
 */
export const PIECE_DEGREE = 1024

export async function generateSecretKey(parameters: CkksParameters): Promise<Uint8Array> {
  const degree = Math.min(parameters.ringDegree, PIECE_DEGREE)
  const [prime] = parameters.primes
  const stored = new Uint8Array(KEY_START + parameters.ringDegree)
  const ring = new Ring(degree, 1)
  const [piece] = ring.scratch
  const seal = await SealInstance.load()
  try {
    const { handle } = SealContext.over(seal, degree, [prime])
    for (let start = KEY_START; start < stored.length; start += degree) {
      seal.run(() => {
        const key = seal.own(seal.own(seal.library.KeyGenerator(handle)).secretKey())
        seal.save(key, (saved) => readPlaintext(saved, piece))
      })
      const coefficients = ring.inverse(piece, prime)
      for (let term = 0; term < degree; term++) {
        stored[start + term] = coefficients[term] - (((1 - coefficients[term]) >> 31) & prime)
      }
    }
    stored.set([...MAGIC, FORMAT_VERSION, ...digest(parameters, stored.subarray(KEY_START))])
    return stored
  } finally {
    ring.wipe()
    seal.wipe()
  }
}

/** Checks a stored key against its digest, and gives a view of its coefficients. */
export function parseSecretKey(parameters: CkksParameters, stored: Uint8Array): Int8Array {
  if (stored.length < KEY_START || hex(stored.subarray(0, MAGIC.length)) !== hex(MAGIC)) {
    throw new VeilError('DATA_LOSS', 'The stored secret key is not a Veil secret key.')
  }
  const version = stored[MAGIC.length]
  if (version !== FORMAT_VERSION) {
    throw new VeilError(
      'FAILED_PRECONDITION',
      `The stored secret key has format ${version}, and this version of Veil reads format ${FORMAT_VERSION}.`,
    )
  }
  const key = stored.subarray(KEY_START)
  if (
    key.length !== parameters.ringDegree ||
    hex(digest(parameters, key)) !== hex(stored.subarray(DIGEST_START, KEY_START))
  ) {
    throw new VeilError(
      'DATA_LOSS',
      'The stored secret key is damaged, or was made for other encryption parameters.',
    )
  }
  return new Int8Array(key.buffer, key.byteOffset, key.length)
}

function digest({ ringDegree, primes, specialPrime }: CkksParameters, key: Uint8Array): Uint8Array {
  const named = utf8(JSON.stringify([ringDegree, primes, specialPrime]))
  const content = new Uint8Array(named.length + key.length)
  content.set(named)
  content.set(key, named.length)
  try {
    return sha256Bytes(content)
  } finally {
    content.fill(0)
  }
}
