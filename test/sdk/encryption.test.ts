// Encryption is Veil's own code, so node-seal is the judge: it expands each seed and decrypts, and what is left once
// the message is taken away must be a fresh error of SEAL's distribution.

import { describe, expect, it } from 'vitest'
import { interpolate } from '../../common/ckks/encoder.js'
import { galoisElementOf } from '../../common/ckks/galois.js'
import { digitsOf, type KeySpec, keyPrimes } from '../../common/ckks/keys.js'
import { packRows, rowOf, unpackSeeded } from '../../common/ckks/residues.js'
import { rowLength, SEED_BYTES } from '../../common/ckks/sizes.js'
import { runMeans, spreadRuns } from '../../common/ckks/subring.js'
import { SealContext } from '../../common/seal/context.js'
import { readCiphertext, readPlaintext, writeCiphertext, writePlaintext } from '../../common/seal/format.js'
import { SealInstance } from '../../common/seal/instance.js'
import { Ntt } from '../../engine/evaluators/reference/ntt.js'
import { Cipher, generateSecretKey } from '../../sdk/phoenix/crypto/index.js'
import { insecureParameters, largestError, makeKeyDigits } from '../support/ckks.js'

const N = 2048
const TOSSES = 21
const { specialPrime: spare, primes: chain } = insecureParameters(N, 5)
const parameters = { ringDegree: N, primes: chain.slice(0, -1), specialPrime: chain[4] }
const transforms = new Map([...chain, spare].map((prime) => [prime, new Ntt(N, prime)]))
const secretKey = await generateSecretKey(parameters)
const secret = Array.from(new Int8Array(secretKey.subarray(-N)), BigInt)
const cipher = await Cipher.open(parameters, secretKey)
const seal = await SealInstance.load()

const centred = (value: bigint, modulus: bigint) => {
  const residue = ((value % modulus) + modulus) % modulus
  return residue > modulus / 2n ? residue - modulus : residue
}

/** A row in NTT form for each prime. */
function rowsOf(coefficients: bigint[], primes: number[]) {
  const rows = Uint32Array.from(
    primes.flatMap((prime) => coefficients.map((each) => (Number(each % BigInt(prime)) + prime) % prime)),
  )
  for (const [index, prime] of primes.entries())
    transforms.get(prime).forward(rowOf(rows, coefficients.length, index))
  return rows
}

function coefficientsOf(row: Uint32Array, prime: number) {
  transforms.get(prime).inverse(row)
  return Array.from(row, BigInt)
}

const judges = new Map()

/** node-seal, with the secret, for ciphertexts at these primes. */
function judgeAt(primes: number[]) {
  if (judges.has(primes.join())) return judges.get(primes.join())
  const context = SealContext.over(seal, N, [...primes, spare])
  const key = seal.library.SecretKey()
  key.loadArray(context.handle, writePlaintext(context.keyLevel, rowsOf(secret, [...primes, spare])))
  const level = context.level(primes.length)
  const decryptor = seal.library.Decryptor(context.handle, key)
  const judge = {
    decrypt(residues, seed) {
      const ciphertext = seal.library.CipherText()
      ciphertext.loadArray(context.handle, writeCiphertext(level, residues, seed))
      return seal.save(decryptor.decrypt(ciphertext), readPlaintext)
    },
    encrypt(coefficients) {
      const plaintext = seal.library.PlainText()
      plaintext.loadArray(context.handle, writePlaintext(level, rowsOf(coefficients, primes)))
      const encryptor = seal.library.Encryptor(
        context.handle,
        seal.library.KeyGenerator(context.handle, key).createPublicKey(),
        key,
      )
      return seal.save(encryptor.encryptSymmetric(plaintext), readCiphertext)
    },
  }
  judges.set(primes.join(), judge)
  return judge
}

/**
 * What a seeded ciphertext holds beyond `messageAt(row)`, in its subring, which must be the same under every prime.
 * For a real one that is the error plus its conjugate.
 */
function errorOf(bytes, primes: number[], messageAt, { seedPrimes = primes, runs = N, real = false } = {}) {
  const length = real ? runs / 2 : runs
  const { seed, residues } = unpackSeeded(bytes, length, primes, { subject: 'It', code: 'INTERNAL' })
  const whole = new Uint32Array(seedPrimes.length * N)
  for (const index of primes.keys()) {
    const row = rowOf(residues, length, index)
    spreadRuns(real ? Uint32Array.of(...row, ...row.toReversed()) : row, rowOf(whole, N, index))
  }
  const means = runMeans(judgeAt(seedPrimes).decrypt(whole, seed), N, primes, runs)
  const errors = primes.map((prime, index) => {
    const message = messageAt(index)
    const rest = coefficientsOf(rowOf(means, runs, index), prime).map((each, term) => each - message[term])
    const kept = real ? rest.map((each, term) => each + (term === 0 ? each : -rest[runs - term])) : rest
    return kept.map((each) => Number(centred(each, BigInt(prime))))
  })
  expect(new Set(errors.map(String)).size).toBe(1)
  return errors[0]
}

const spread = (coefficients: bigint[], terms: number) =>
  Array.from({ length: terms }, (_, term) => coefficients[(term * coefficients.length) / terms] ?? 0n)

const optionsOf = ({ seedPrimes, period, real }) => ({
  seedPrimes: chain.slice(0, seedPrimes),
  runs: 2 * period,
  real,
})

function input(shape, valueCount = 8) {
  const values = Float64Array.from({ length: valueCount }, (_, slot) => Math.sin(slot + 1))
  const encoded = Array.from(interpolate(values.map((value) => value * 2 ** 40)), (each) =>
    BigInt(Math.round(each)),
  )
  const bytes = cipher.encrypt(values, 2 ** 40, shape)
  const message = spread(encoded, 2 * shape.period)
  return { bytes, error: errorOf(bytes, chain.slice(0, shape.primes), () => message, optionsOf(shape)) }
}

/** A ciphertext of two primes, as a server sends it. */
function cutTo(residues: Uint32Array, period: number) {
  const low = chain.slice(0, 2)
  const first = runMeans(residues, N, low, 2 * period)
  return Buffer.concat([packRows(first, 2 * period, low), packRows(residues.subarray(2 * N), N, low)])
}

/** Of a polynomial that is uniform over the whole modulus, as a masked one is. */
function refresh(shape) {
  const low = chain.slice(0, 2)
  const modulus = BigInt(low[0]) * BigInt(low[1])
  const masked = judgeAt(low).encrypt(
    Array.from({ length: N }, (_, term) => BigInt(term + 3) ** 23n % modulus),
  )
  const runs = 2 * shape.maskedPeriod
  const decrypted = runMeans(judgeAt(low).decrypt(masked), N, low, runs)
  const [first, second] = low.map((prime, index) => coefficientsOf(rowOf(decrypted, runs, index), prime))
  const [p, q] = low.map(BigInt)
  const overP = inverse(p, q)
  const lifted = first.map((each, term) => centred(each + p * (second[term] - each) * overP, modulus))
  const message = spread(
    lifted.map((each) => each >> BigInt(shape.halvings)),
    2 * shape.period,
  )
  const bytes = cipher.refresh(cutTo(masked, shape.maskedPeriod), shape)
  return { bytes, error: errorOf(bytes, chain.slice(0, shape.primes), () => message, optionsOf(shape)) }
}

function inverse(value: bigint, prime: bigint): bigint {
  return value === 1n ? 1n : ((prime - prime / value) * inverse(prime % value, prime)) % prime
}

/** s′, in coefficients. */
function sourceOf(key: KeySpec): bigint[] {
  const source = new Array(N).fill(0)
  const addTerm = (power, value) => {
    source[power % N] += power & N ? -value : value
  }
  const small = secret.map(Number)
  if (key.kind === 'relinearization') {
    for (let i = 0; i < N; i++) for (let j = 0; j < N; j++) addTerm(i + j, small[i] * small[j])
  } else if (key.kind !== 'encryption') {
    const element = galoisElementOf(N, key)
    for (const [term, value] of small.entries()) addTerm(term * element, value)
  }
  return source.map(BigInt)
}

async function digits(key: KeySpec) {
  const [made] = await makeKeyDigits(parameters, secretKey, [key])
  const primes = keyPrimes(parameters, key)
  const special = primes.slice(key.primes).reduce((product, prime) => product * BigInt(prime), 1n)
  const [term, zero] = [special, 0n].map((factor) => sourceOf(key).map((each) => each * factor))
  return made.map((bytes, digit) => {
    const { start, end } = digitsOf(key)[digit]
    return { bytes, error: errorOf(bytes, primes, (row) => (row >= start && row < end ? term : zero)) }
  })
}

const WHOLE = { primes: 4, seedPrimes: 4, period: N / 2, maskedPeriod: N / 2, halvings: 0 }
const CUT = { primes: 3, seedPrimes: 4, period: 256, maskedPeriod: 16, halvings: 5 }
const KEYS: KeySpec[] = [
  { kind: 'relinearization', primes: 3, specialPrimes: 2 },
  { kind: 'rotation', step: 5, primes: 4, specialPrimes: 1 },
  { kind: 'rotation', step: N / 2 - 1, primes: 2, specialPrimes: 3 },
  { kind: 'conjugation', primes: 2, specialPrimes: 2 },
  { kind: 'encryption', primes: 2, specialPrimes: 1 },
]

const keyDigits = (await Promise.all(KEYS.map(digits))).flat()
// The first of each shape then comes from an encryption of zero that was made ahead.
while (cipher.prepareStep({ shapes: [WHOLE, CUT] }));
const inputs = [input(WHOLE, N / 2), input(WHOLE, 1), input(WHOLE), input(CUT), input(CUT)]
while (cipher.prepareStep({ shapes: [WHOLE, CUT] }));
const refreshes = [WHOLE, WHOLE, { ...WHOLE, maskedPeriod: 64, halvings: 1 }, CUT, CUT].map(refresh)
const realOnes = [WHOLE, CUT].flatMap((shape) =>
  [input, refresh].map((make) => make({ ...shape, real: true })),
)

const meanProduct = (left, right) =>
  left.reduce((sum, each, term) => sum + each * right[term], 0) / left.length

describe.each([
  ['key digits', keyDigits, 1],
  ['inputs', inputs, 1],
  ['refreshes', refreshes, 1],
  ['real inputs and refreshes', realOnes, 2],
])('%s', (_, made, errorsSummed) => {
  it('each hold their message and an error of full size', () => {
    for (const { error } of made) {
      expect(Math.max(...error.map(Math.abs))).toBeLessThanOrEqual(TOSSES * errorsSummed)
      // Seven standard deviations of the variance's estimate, which has the fewest terms to go on when it is real.
      const deviation = Math.sqrt((2 * errorsSummed) / error.length)
      expect(Math.abs(meanProduct(error, error) / ((errorsSummed * TOSSES) / 2) - 1)).toBeLessThan(
        7 * deviation,
      )
    }
  })
})

it('folds a row of the least period', () => {
  const shape = { ...CUT, period: 16, real: true }
  const { bytes, error } = refresh(shape)
  expect(bytes).toHaveLength(SEED_BYTES + (3 * rowLength(shape) * 30) / 8)
  expect(Math.max(...error.map(Math.abs))).toBeLessThanOrEqual(2 * TOSSES)
})

it('never repeats a seed, or any word of one', () => {
  const words = [...keyDigits, ...inputs, ...refreshes, ...realOnes].flatMap(({ bytes }) => [
    ...new BigUint64Array(bytes.slice(0, SEED_BYTES).buffer),
  ])
  expect(new Set(words).size).toBe(words.length)
})

it('never repeats a stretch of error, within one ciphertext or between two', () => {
  const stretches = [...keyDigits, ...inputs, ...refreshes].flatMap(({ error }) =>
    Array.from({ length: error.length - 23 }, (_, start) => error.slice(start, start + 24).join()),
  )
  expect(new Set(stretches).size).toBe(stretches.length)
})

/** Pearson's statistic against the centred binomial, in 21 bins: one for each error, and the tails from ±10 pooled. */
function chiSquared(errors: number[]): number {
  const bin = (error) => Math.max(-10, Math.min(10, error)) + 10
  const [expected, seen] = [new Array(21).fill(0), new Array(21).fill(0)]
  for (let heads = 0, ways = 1; heads <= 2 * TOSSES; ways *= (2 * TOSSES - heads) / ++heads) {
    expected[bin(heads - TOSSES)] += (errors.length * ways) / 4 ** TOSSES
  }
  for (const error of errors) seen[bin(error)]++
  return seen.reduce((sum, count, index) => sum + (count - expected[index]) ** 2 / expected[index], 0)
}

it("draws errors from the centred binomial that node-seal's own encryptions have", () => {
  const [prime] = chain
  const judge = judgeAt([prime])
  const zero = new Array(N).fill(0n)
  const draws = {
    seal: () =>
      coefficientsOf(judge.decrypt(judge.encrypt(zero)), prime).map((each) =>
        Number(centred(each, BigInt(prime))),
      ),
    veil: () => input({ ...WHOLE, primes: 1, seedPrimes: 1 }).error,
  }
  for (const draw of Object.values(draws)) {
    // Chance passes 85 once in 10⁹ runs. One toss fewer on each side gives about 220.
    expect(chiSquared(Array.from({ length: 80 }, draw).flat())).toBeLessThan(85)
  }
})

it.each([16, N / 4, N / 2])(
  'reads a result of period %i that node-seal encrypted in the whole ring',
  (period) => {
    const primes = chain.slice(0, 2)
    const values = Float64Array.from({ length: period }, (_, slot) => Math.sin(slot))
    const encoded = Array.from(interpolate(values), (each) => BigInt(Math.round(each * 2 ** 40)))
    const slots = cipher.decrypt(
      cutTo(judgeAt(primes).encrypt(spread(encoded, N)), period),
      2,
      2 ** 40,
      period,
    )
    expect(slots).toHaveLength(N / 2)
    expect(largestError(slots, (slot) => values[slot % period])).toBeLessThan(1e-8)
  },
)

it('makes a secret whose pieces all differ', () => {
  const stretches = Array.from({ length: N / 64 }, (_, index) =>
    secret.slice(64 * index, 64 * (index + 1)).join(),
  )
  expect(new Set(stretches).size).toBe(N / 64)
})
