import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { addMod, multiplyMod } from '../../common/ckks/modular.js'
import { bitLength } from '../../common/ckks/parameters.js'
import { packRows, unpackRows, unpackSeeded } from '../../common/ckks/residues.js'

const DEGREE = 32
const refusal = { subject: 'The test row', code: 'INVALID_ARGUMENT' } as const
const modulus = fc
  .integer({ min: 3, max: 30 })
  .chain((bits) => fc.integer({ min: 2 ** (bits - 1) + 1, max: 2 ** bits - 1 }))
const under = (limit) => fc.integer({ min: 0, max: limit - 1 })
const polynomial = fc
  .array(modulus, { minLength: 1, maxLength: 4 })
  .chain((primes) =>
    fc
      .tuple(...primes.map((prime) => fc.array(under(prime), { minLength: DEGREE, maxLength: DEGREE })))
      .map((rows) => ({ primes, residues: Uint32Array.from(rows.flat()) })),
  )

describe('packed residues', () => {
  it('are one little-endian integer, each residue at its prime’s width', () => {
    fc.assert(
      fc.property(polynomial, ({ primes, residues }) => {
        const expected = residues.reduceRight(
          (rest, residue, index) =>
            (rest << BigInt(bitLength(primes[Math.floor(index / DEGREE)]))) | BigInt(residue),
          0n,
        )
        const packed = packRows(residues, DEGREE, primes)
        expect(packed.reduceRight((rest, byte) => (rest << 8n) | BigInt(byte), 0n)).toBe(expected)
      }),
    )
  })

  it('come back with their seed, from any alignment', () => {
    const seed = fc.uint8Array({ minLength: 64, maxLength: 64 })
    fc.assert(
      fc.property(polynomial, seed, under(4), ({ primes, residues }, seed, shift) => {
        const shifted = Uint8Array.of(...Array(shift), ...seed, ...packRows(residues, DEGREE, primes))
        expect(unpackSeeded(shifted.subarray(shift), DEGREE, primes, refusal)).toEqual({ seed, residues })
      }),
    )
  })

  it('are refused when any one reaches its prime', () => {
    fc.assert(
      fc.property(polynomial, fc.nat(), fc.boolean(), ({ primes, residues }, place, largest) => {
        const row = Math.floor((place % residues.length) / DEGREE)
        const broken = residues.with(
          place % residues.length,
          largest ? 2 ** bitLength(primes[row]) - 1 : primes[row],
        )
        expect(() => unpackRows(packRows(broken, DEGREE, primes), DEGREE, primes, refusal)).toThrow(
          `row ${row} has`,
        )
      }),
    )
  })

  it('are refused at any other length', () => {
    fc.assert(
      fc.property(under(300), (length) => {
        fc.pre(length !== 64 + 28)
        expect(() => unpackSeeded(new Uint8Array(length), DEGREE, [97], refusal)).toThrow(
          `The test row has ${length} bytes, where its parameters give 92.`,
        )
      }),
    )
  })
})

it('adds and multiplies modulo a prime as exact integers do', () => {
  const operands = modulus.chain((prime) => fc.tuple(fc.constant(prime), under(prime), under(prime)))
  fc.assert(
    fc.property(operands, ([prime, left, right]) => {
      expect(addMod(left, right, prime)).toBe((left + right) % prime)
      expect(multiplyMod(left, right, prime)).toBe(Number((BigInt(left) * BigInt(right)) % BigInt(prime)))
    }),
    { numRuns: 5000 },
  )
})
