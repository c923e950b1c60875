import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Ntt } from '../../engine/evaluators/reference/ntt.js'

const RING_DEGREE = 64
/** The last is the largest under 2³⁰ for this ring, which leaves signed sums the least room. */
const PRIMES = [257, 786433, 1073741441]

/** Two rows of one length, whose residues are often at the ends of the signed or the unsigned range. */
const cases = fc.tuple(fc.constantFrom(...PRIMES), fc.nat(6)).chain(([prime, layers]) => {
  const residue = fc.oneof(fc.nat(prime - 1), fc.constantFrom(0, prime >> 1, (prime >> 1) + 1, prime - 1))
  const row = fc.array(residue, { minLength: 2 ** layers, maxLength: 2 ** layers })
  return fc.tuple(fc.constant(prime), row, row)
})

test('a product of transforms is the negacyclic product, at every length', () => {
  fc.assert(
    fc.property(cases, ([prime, left, right]) => {
      const modulus = BigInt(prime)
      const reduced = (value) => Number(((value % modulus) + modulus) % modulus)
      const termOf = (power) =>
        left.reduce(
          (sum, each, at) => sum + BigInt(at > power ? -each : each) * BigInt(right.at(power - at)),
          0n,
        )
      const ntt = new Ntt(RING_DEGREE, prime)
      const [a, b] = [left, right].map((row) => Uint32Array.from(row))
      for (const row of [a, b]) ntt.forward(row)
      expect(Math.max(...a, ...b)).toBeLessThan(prime)
      const product = a.map((each, at) => reduced(BigInt(each) * BigInt(b[at])))
      ntt.inverse(product)
      expect([...product]).toEqual(left.map((_, power) => reduced(termOf(power))))
    }),
    { numRuns: 300 },
  )
})
