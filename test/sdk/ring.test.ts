// The client's kernels, against the reference evaluator's arithmetic and against big integers.

import fc from 'fast-check'
import { expect, it } from 'vitest'
import { bitLength } from '../../common/ckks/parameters.js'
import { packRows } from '../../common/ckks/residues.js'
import { SEED_BYTES } from '../../common/ckks/sizes.js'
import { Ntt } from '../../engine/evaluators/reference/ntt.js'
import { expandSeed } from '../../engine/evaluators/reference/seed.js'
import { Ring } from '../../sdk/phoenix/crypto/ring.js'
import { insecureParameters } from '../support/ckks.js'
import { REJECTING_SEED, rejectingSeedCase } from '../support/native.js'

const DEGREE = 128
/** The last is the largest under 2³⁰ for this ring, which leaves sums the least room. */
const PRIMES = [257, 12289, 786433, 998244353, insecureParameters(DEGREE, 0).specialPrime]
const ring = new Ring(DEGREE, PRIMES.length)
const lengths = fc.constantFrom(16, 32, 64, DEGREE)
const arrayOf = (entry, length) => fc.array(entry, { minLength: length, maxLength: length })
const residuesOf = (integers, prime) =>
  Uint32Array.from(integers, (each) =>
    Number(((BigInt(each) % BigInt(prime)) + BigInt(prime)) % BigInt(prime)),
  )

function transformed(integers, prime) {
  const row = residuesOf(integers, prime)
  new Ntt(DEGREE, prime).forward(row)
  return row
}

function inRing(index, residues) {
  const row = ring.cut(ring.scratch[index], residues.length)
  row.set(residues)
  return row
}

/** Two rows of one length, whose residues are often at the ends of their range. */
const pairs = fc.tuple(fc.constantFrom(...PRIMES), lengths).chain(([prime, length]) => {
  const row = arrayOf(fc.oneof(fc.nat(prime - 1), fc.constantFrom(0, 1, prime - 1)), length)
  return fc.tuple(fc.constant(prime), row, row)
})

it('adds, subtracts and multiplies rows', () => {
  const operations = { add: (a, b) => a + b, subtract: (a, b) => a - b, multiply: (a, b) => a * b }
  fc.assert(
    fc.property(pairs, ([prime, left, right]) => {
      for (const [name, operation] of Object.entries(operations)) {
        const row = inRing(0, left)
        ring[name](row, inRing(1, right), prime)
        const exact = left.map((each, place) => operation(BigInt(each), BigInt(right[place])))
        expect(row.join()).toBe(residuesOf(exact, prime).join())
      }
    }),
  )
})

it("transforms whole coefficients of either sign as the reference does, and back, at every subring's length", () => {
  const coefficient = fc.oneof(fc.maxSafeInteger(), fc.constantFrom(0, -1, 2 ** 32, -(2 ** 62), 2 ** 62))
  const polynomials = lengths.chain((length) => arrayOf(coefficient, length))
  fc.assert(
    fc.property(fc.constantFrom(...PRIMES), polynomials, (prime, coefficients) => {
      const row = ring.cut(ring.scratch[0], coefficients.length)
      ring.setRounded(Float64Array.from(coefficients))
      ring.transform(row, prime)
      expect(row.join()).toBe(transformed(coefficients, prime).join())
      ring.inverse(row, prime)
      expect(row.join()).toBe(residuesOf(coefficients, prime).join())
    }),
  )
})

it('lifts each coefficient from (−Q/2, Q/2] and halves it downwards, whatever the sizes of the primes', () => {
  const cases = fc.shuffledSubarray(PRIMES, { minLength: 2 }).chain((primes) => {
    const edge = (BigInt(primes[0]) * BigInt(primes[1])) / 2n
    const coefficient = fc.oneof(fc.bigInt(-edge, edge), fc.constantFrom(-edge, -1n, 0n, edge))
    return fc.tuple(fc.constant(primes), arrayOf(coefficient, 32), fc.nat(5))
  })
  fc.assert(
    fc.property(cases, ([primes, coefficients, halvings]) => {
      const rows = [0, 1].map((index) => inRing(index, transformed(coefficients, primes[index])))
      ring.setLifted(rows, primes, halvings)
      const halved = coefficients.map((each) => each >> BigInt(halvings))
      for (const prime of primes) {
        ring.transform(rows[0], prime)
        expect(rows[0].join()).toBe(transformed(halved, prime).join())
      }
    }),
  )
})

it('packs a row as the server reads it, and unpacks any bytes to residues', () => {
  fc.assert(
    fc.property(pairs, fc.uint8Array({ minLength: 512, maxLength: 512 }), ([prime, residues], bytes) => {
      const row = inRing(0, residues)
      // The server's packing moves whole words, which twice the shortest row always fills.
      const packed = ring.pack(row, prime)
      expect(`${packed},${packed}`).toBe(
        packRows(Uint32Array.of(...row, ...row), 2 * row.length, [prime]).join(),
      )
      const bits = bitLength(prime)
      const whole = BigInt(`0x${Buffer.from(bytes.toReversed()).toString('hex')}`)
      const fields = residues.map((_, place) => BigInt.asUintN(bits, whole >> BigInt(place * bits)))
      expect(ring.unpack(row, bytes, prime)).toHaveLength(512 - (row.length * bits) / 8)
      expect(row.join()).toBe(residuesOf(fields, prime).join())
    }),
  )
})

it.each([1, 2])(
  'expands a seed over %i rows as the server does, where a word must be rejected',
  (seedRows) => {
    const { ringDegree, primes: all } = rejectingSeedCase().parameters
    const primes = all.slice(0, seedRows)
    const seed = Buffer.alloc(SEED_BYTES)
    seed.writeUInt32LE(REJECTING_SEED)
    const ring = new Ring(ringDegree, 0)
    const [row] = ring.scratch
    ring.startUniform(seed, seedRows)
    for (const [index, expected] of expandSeed(seed, ringDegree, primes).entries()) {
      ring.nextUniform(row, primes[index])
      expect(row.join()).toBe(expected.join())
    }
  },
)

it.each([0, 8, 48, 2 * DEGREE, 16.5, Number.NaN])('cuts no row to %d residues', (length) => {
  expect(() => ring.cut(ring.scratch[0], length)).toThrow(
    expect.objectContaining({ code: 'INVALID_ARGUMENT' }),
  )
})
