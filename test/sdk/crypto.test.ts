import { once } from 'node:events'
import { pathToFileURL } from 'node:url'
import { Worker } from 'node:worker_threads'
import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { packRows, unpackSeeded } from '../../common/ckks/residues.js'
import { ciphertextBytes, digitBytes, freshBytes, SEED_BYTES } from '../../common/ckks/sizes.js'
import { packagePath } from '../../common/paths.js'
import { SealContext } from '../../common/seal/context.js'
import { readCiphertext, readPlaintext, writeCiphertext } from '../../common/seal/format.js'
import { SealInstance } from '../../common/seal/instance.js'
import { encodePeriod } from '../../engine/evaluators/reference/encoder.js'
import { Ntt } from '../../engine/evaluators/reference/ntt.js'
import { Cipher, generateSecretKey } from '../../sdk/phoenix/crypto/index.js'
import { insecureParameters, largestError, makeKeyDigits, wholeShape } from '../support/ckks.js'

const parameters = insecureParameters(1024, 3)
const whole = { ...wholeShape(parameters), maskedPeriod: 512, halvings: 0 }
const secretKey = await generateSecretKey(parameters)
const cipher = await Cipher.open(parameters, secretKey)
const code = (code) => expect.objectContaining({ name: 'VeilError', code })
const seedOf = (bytes) => Buffer.from(bytes.subarray(0, SEED_BYTES)).toString('hex')

/** Digests of a secret key, a key's digit and an input, made in a worker whose randomness may be replayed. */
async function madeInWorker(replay) {
  const url = pathToFileURL(packagePath('dist/sdk/phoenix/crypto/index.js')).href
  const worker = new Worker(
    `const crypto = require('node:crypto')
     const { parentPort, workerData: { url, parameters, secretKey, whole, replay } } = require('node:worker_threads')
     const stream = crypto.createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16))
     const replayed = (bytes) => (bytes.set(stream.update(Buffer.alloc(bytes.length))), bytes)
     if (replay) globalThis.crypto.getRandomValues = replayed
     import(url).then(async ({ Cipher, generateKeyDigits, generateSecretKey }) => {
       const made = [await generateSecretKey(parameters)]
       for await (const digit of generateKeyDigits(parameters, secretKey, [{ kind: 'relinearization', primes: 1, specialPrimes: 1 }])) {
         made.push(digit)
       }
       made.push((await Cipher.open(parameters, secretKey)).encrypt(Float64Array.of(1), 2 ** 30, whole))
       parentPort.postMessage(made.map((bytes) => crypto.createHash('sha256').update(bytes).digest('hex')))
     })`,
    { eval: true, workerData: { url, parameters, secretKey, whole, replay } },
  )
  const [digests] = await once(worker, 'message')
  return digests
}

describe('randomness', () => {
  it('comes from Web Crypto and from nowhere else, in a worker thread too', async () => {
    const [replayed, replayedAgain, first, second] = await Promise.all(
      [true, true, false, false].map(madeInWorker),
    )
    expect(replayedAgain).toEqual(replayed)
    expect(new Set([...replayed, ...first, ...second]).size).toBe(9)
  })

  it('is fresh for every digit and every input, which have the sizes promised', async () => {
    const specs = [
      { kind: 'relinearization', primes: 3, specialPrimes: 1 },
      { kind: 'rotation', step: 1, primes: 2, specialPrimes: 2 },
      { kind: 'encryption', primes: 2, specialPrimes: 1 },
    ] as const
    const keys = await makeKeyDigits(parameters, secretKey, [...specs])
    // Two of the three come from encryptions of zero that were made ahead.
    while (cipher.prepareStep({ shapes: [whole, whole] }));
    const inputs = [1, 2, 3].map(() => cipher.encrypt(Float64Array.of(1), 2 ** 30, whole))
    expect(keys.map((digits) => digits.map(({ length }) => length))).toEqual(
      specs.map((spec, index) => Array([3, 1, 1][index]).fill(digitBytes(parameters, spec))),
    )
    expect(inputs[0].length).toBe(freshBytes(parameters, whole))
    expect(new Set([...keys.flat(), ...inputs].map(seedOf)).size).toBe(8)
  })
})

describe('a stored secret key', () => {
  it('holds uniform ternary coefficients', () => {
    const coefficients = new Int8Array(secretKey.subarray(-1024))
    const counts = [-1, 0, 1].map((value) => coefficients.filter((each) => each === value).length)
    expect(counts[0] + counts[1] + counts[2]).toBe(1024)
    // Seven standard deviations under a third
    expect(Math.min(...counts)).toBeGreaterThan(235)
  })

  it.each([
    ['empty', new Uint8Array(0), 'DATA_LOSS'],
    ['something else', new Uint8Array(secretKey.length), 'DATA_LOSS'],
    ['cut short', secretKey.subarray(0, -1), 'DATA_LOSS'],
    ['one bit off', secretKey.with(100, secretKey[100] ^ 1), 'DATA_LOSS'],
    ['of a newer format', secretKey.with(7, 2), 'FAILED_PRECONDITION'],
  ])('is refused when %s', async (_, stored, expected) => {
    await expect(Cipher.open(parameters, stored)).rejects.toThrow(code(expected))
  })

  it('is refused under other parameters', async () => {
    const reordered = { ...parameters, primes: parameters.primes.toReversed() }
    await expect(Cipher.open(reordered, secretKey)).rejects.toThrow('other encryption parameters')
  })
})

it("encodes any period to the residues that node-seal's encoder gives", async () => {
  const { ringDegree, primes } = parameters
  const seal = await SealInstance.load()
  const encoder = seal.library.CKKSEncoder(new SealContext(seal, parameters, primes.length, 'top').handle)
  const transforms = primes.map((prime) => new Ntt(ringDegree, prime))
  const periods = fc
    .tuple(fc.nat(9), fc.nat(1000))
    .map(([bits, phase]) =>
      Float64Array.from({ length: 2 ** bits }, (_, slot) => 2 ** 24 * Math.sin(phase + slot ** 2)),
    )
  fc.assert(
    fc.property(periods, (period) => {
      const slots = new Float64Array(ringDegree / 2).map((_, slot) => period[slot % period.length])
      const expected = seal.save(encoder.encode(slots, 1), readPlaintext)
      const residues = new Uint32Array(expected.length)
      encodePeriod(period, transforms, residues)
      expect(residues.join()).toBe(expected.join())
    }),
  )
})

describe('a cipher', async () => {
  const { ringDegree, primes } = parameters
  const seal = await SealInstance.load()
  const context = new SealContext(seal, parameters, primes.length, 'all')
  const values = Float64Array.from({ length: 16 }, (_, slot) => Math.sin(slot))

  /** Both polynomials of what a cipher sent, as node-seal expands it, at the first `kept` primes. */
  function expand(bytes, shape, kept = shape.primes) {
    const { seed, residues } = unpackSeeded(bytes, ringDegree, primes.slice(0, shape.primes), {})
    const blank = new Uint32Array(shape.seedPrimes * ringDegree)
    const ciphertext = seal.library.CipherText()
    ciphertext.loadArray(context.handle, writeCiphertext(context.level(shape.seedPrimes), blank, seed))
    const uniform = seal.save(ciphertext, readCiphertext).subarray(blank.length)
    return Buffer.concat([residues, uniform].map((rows) => packRows(rows, ringDegree, primes.slice(0, kept))))
  }
  const errorOf = (bytes, primeCount) =>
    largestError(cipher.decrypt(bytes, primeCount, 2 ** 30), (slot) => values[slot % values.length])

  it('refreshes two primes to three, which hold the same values', () => {
    const low = expand(cipher.encrypt(values, 2 ** 30, whole), whole, 2)
    expect(errorOf(expand(cipher.refresh(low, whole), whole), 3)).toBeLessThan(1e-5)
  })

  it('sends fewer primes than its seed expands over', () => {
    const shape = { ...whole, primes: 2 }
    expect(errorOf(expand(cipher.encrypt(values, 2 ** 30, shape), shape), 2)).toBeLessThan(1e-5)
  })

  it('refuses a refresh only for its length', () => {
    const length = ciphertextBytes(parameters, 2)
    expect(cipher.refresh(new Uint8Array(length).fill(255), whole)).toHaveLength(
      freshBytes(parameters, whole),
    )
    expect(() => cipher.refresh(new Uint8Array(length + 1), whole)).toThrow(code('BAD_RESPONSE'))
  })

  it("refuses a result of the wrong length or past its prime as the server's fault", () => {
    const length = ciphertextBytes(parameters, 2)
    for (const bytes of [
      new Uint8Array(length - 1),
      new Uint8Array(length + 1),
      new Uint8Array(length).fill(255),
    ]) {
      expect(() => cipher.decrypt(bytes, 2, 1)).toThrow(code('BAD_RESPONSE'))
    }
    expect(cipher.decrypt(new Uint8Array(length), 2, 1).every((slot) => slot === 0)).toBe(true)
  })

  it.each([[[]], [[1, 2, 3]], [Array(1024).fill(0)], [[Number.NaN]], [[Number.POSITIVE_INFINITY]]])(
    'refuses values that cannot fill the slots (%#)',
    (values) => {
      expect(() => cipher.encrypt(Float64Array.from(values), 2 ** 30, whole)).toThrow(
        code('INVALID_ARGUMENT'),
      )
    },
  )

  it('does nothing once closed', async () => {
    const closed = await Cipher.open(parameters, secretKey)
    closed.close()
    closed.close()
    expect(() => closed.encrypt(Float64Array.of(1), 1, whole)).toThrow(code('FAILED_PRECONDITION'))
    expect(() => closed.decrypt(new Uint8Array(0), 1, 1)).toThrow(code('FAILED_PRECONDITION'))
  })
})
