import { createHash } from 'node:crypto'
import { expect } from 'vitest'
import {
  digitCount,
  type KeySpec,
  keyName,
  keyPrimes,
  type SwitchingKeySpec,
} from '../../common/ckks/keys.js'
import { bitLength, type CkksParameters, isPrime } from '../../common/ckks/parameters.js'
import { packRows, unpackRows } from '../../common/ckks/residues.js'
import { SEED_BYTES } from '../../common/ckks/sizes.js'
import type { Ciphertext, EncryptedEvaluator } from '../../engine/evaluator.js'
import { fusedOperationsOf } from '../../engine/program/fused.js'
import { insecureParameters, wholeShape } from './ckks.js'

/** The largest unused NTT prime of each bit length. The last is the special prime. */
export function insecureChain(ringDegree: number, bitLengths: number[]): CkksParameters {
  const primes: number[] = []
  for (const bits of bitLengths) {
    let candidate = 2 ** bits + 1
    do candidate -= 2 * ringDegree
    while (!isPrime(candidate) || primes.includes(candidate))
    primes.push(candidate)
  }
  return { ringDegree, primes: primes.slice(0, -1), specialPrime: primes[primes.length - 1] }
}

function seededBytes(label: string, length: number): Buffer {
  return createHash('shake256', { outputLength: length }).update(label).digest()
}

export function seededValues(label: string, length: number): Float64Array {
  const bytes = seededBytes(label, 4 * length)
  return Float64Array.from({ length }, (_, index) => bytes.readInt32LE(4 * index) / 2 ** 31)
}

export function writeResidue(row: Uint8Array, prime: number, index: number, residue: number): void {
  const bits = bitLength(prime)
  for (let bit = 0; bit < bits; bit++) {
    const position = index * bits + bit
    row[position >> 3] &= ~(1 << (position & 7))
    row[position >> 3] |= ((residue >> bit) & 1) << (position & 7)
  }
}

/** A seed and rows that encrypt nothing in particular. Unlike real encryptions, they are the same in every run. */
export function seededRows(label: string, length: number, primes: readonly number[]): Buffer {
  const words = seededBytes(label, 4 * length * primes.length)
  const residues = new Uint32Array(length * primes.length).map(
    (_, index) => words.readUInt32LE(4 * index) % primes[Math.floor(index / length)],
  )
  return Buffer.concat([seededBytes(`seed ${label}`, SEED_BYTES), packRows(residues, length, primes)])
}

export function seededDigits(parameters: CkksParameters, spec: KeySpec): Buffer[] {
  return Array.from({ length: digitCount(spec) }, (_, digit) =>
    seededRows(`${keyName(spec)} ${digit}`, parameters.ringDegree, keyPrimes(parameters, spec)),
  )
}

/** Work for an evaluator, whose recorded results another evaluator must repeat bit for bit. */
export type Script = (
  evaluator: EncryptedEvaluator,
  record: (name: string, result: Ciphertext) => Ciphertext,
) => void

/** Runs a script and gives its recorded results. It closes the evaluator. */
export function transcript(evaluator: EncryptedEvaluator, script: Script): string[] {
  const lines: string[] = []
  script(evaluator, (name, result) => {
    const digest = createHash('sha1').update(evaluator.exportCiphertext(result)).digest('hex')
    lines.push(`${name}, ${result.size} polynomials at ${result.primes} primes: ${digest}`)
    return result
  })
  evaluator.close()
  expect(lines).not.toHaveLength(0)
  return lines
}

/** Every operation but the key switches, at every level. */
export function arithmeticScript(parameters: CkksParameters): Script {
  const { ringDegree, primes } = parameters
  const slots = ringDegree / 2
  const inputs = ['a', 'b'].map((label) => seededRows(label, ringDegree, primes))
  // At so small a scale, floating-point error is too small to move a coefficient to another integer.
  const scale = 2 ** 14
  const periods = [1, 2, 4, 16, slots / 16, slots / 8, slots / 4, slots / 2, slots]
  const words = seededBytes('coefficients', 8 * ringDegree)
  const coefficients = new BigInt64Array(ringDegree).map((_, term) => words.readBigInt64LE(8 * term) >> 1n)
  coefficients.set([2n ** 62n - 1n, 1n - 2n ** 62n, 0n, -1n])

  return (evaluator, record) => {
    const fresh = inputs.map((bytes) =>
      record('importFresh', evaluator.importFresh(bytes, wholeShape(parameters))),
    )
    for (let level = primes.length; level >= 1; level--) {
      const [a, b] = fresh.map((input) => record('dropTo', evaluator.dropTo(input, level)))
      const shape = { primes: level, seedPrimes: primes.length, period: Math.max(16, slots >> level) }
      record(
        'importFresh',
        evaluator.importFresh(seededRows('c', 2 * shape.period, primes.slice(0, level)), shape),
      )
      const real = { ...shape, period: 2 * Math.max(16, slots >> (level + 1)), real: true }
      record(
        'a real importFresh',
        evaluator.importFresh(seededRows('d', real.period, primes.slice(0, level)), real),
      )
      record('a product with i', evaluator.multiplyPlainSum([a], [evaluator.encodeI(level)]))
      record('importCiphertext', evaluator.importCiphertext(evaluator.exportCiphertext(b), level))
      record('encodeCoefficients', evaluator.addPlain(a, evaluator.encodeCoefficients(coefficients, level)))
      const product = record('multiply', evaluator.multiply(a, b))
      const square = record('square', evaluator.multiply(a, a))
      const plaintexts = periods.map((period) =>
        evaluator.encode(seededValues('slots', period), scale, level),
      )
      const factors = plaintexts.map((_, index) => (index % 2 === 0 ? a : b))
      record('multiplyPlainSum', evaluator.multiplyPlainSum(factors, plaintexts))
      const batch = [...periods, ...periods.slice(-3), ...periods.slice(-3), ...periods.slice(-3)].map(
        (period, index) => seededValues(`batch ${index}`, period),
      )
      const compact =
        evaluator.encodeAll?.(batch, scale, level, true) ??
        batch.map((values) => evaluator.encode(values, scale, level))
      const operands = compact.map((_, index) => (index % 3 === 0 ? a : b))
      record('a sum of compact plaintexts', evaluator.multiplyPlainSum(operands, compact))
      // Rows of a matrix whose weights repeat soon, with some terms left out and one operand read twice.
      const short = plaintexts.slice(0, 4)
      const productsOf = (row) => ({
        ciphertexts: [a, b, a].slice(row % 4 === 3 ? 1 : 0),
        plaintexts: [0, 1, 2]
          .map((column) => short[(row + column * level) % short.length])
          .slice(row % 4 === 3 ? 1 : 0),
      })
      // Some rows have real weights only, some imaginary ones only, and the others both.
      const matrix = Array.from({ length: 9 }, (_, row) => ({
        real: row % 3 === 2 ? [] : [productsOf(row)],
        imaginary: row % 3 === 0 ? [] : [productsOf(row + 1), productsOf(row + 2)].slice(row % 2),
      }))
      const halves = [{ ciphertexts: operands, plaintexts: compact }]
      record(
        'a complex sum of compact plaintexts',
        fusedOperationsOf(evaluator).multiplyPlainSums([{ real: halves, imaginary: halves }])[0],
      )
      for (const sum of fusedOperationsOf(evaluator).multiplyPlainSums(matrix))
        record('multiplyPlainSums', sum)
      record('add a compact plaintext', evaluator.addPlain(a, compact[compact.length - 2]))
      record('multiplyPlain', evaluator.multiplyPlainSum([a], [plaintexts[3]]))
      for (const left of [a, product]) {
        record('add a pair', evaluator.add(left, b))
        record('add a triple', evaluator.add(left, square))
        record('drop to the bottom', evaluator.dropTo(left, 1))
        for (const index of [0, 6, 8])
          record(`addPlain ${index}`, evaluator.addPlain(left, plaintexts[index]))
        for (const integer of [0n, -1n, 3n ** 70n, -(5n ** 40n)]) {
          record(`addInteger ${integer}`, evaluator.addInteger(left, integer))
          record(`multiplyInteger ${integer}`, evaluator.multiplyInteger(left, integer))
        }
        if (level > 1) record('rescale', evaluator.rescale(left))
      }
      record('an operand afterwards', a)
    }
  }
}

/** At every level, relinearises and makes together all the rotations that have a key. By default the keys are as high as they can be. */
export function keySwitchScript(
  parameters: CkksParameters,
  specialPrimes: number,
  rotations: readonly { step: number; primes?: number }[] = [
    { step: 1 },
    { step: -37, primes: 1 },
    { step: parameters.ringDegree / 2 - 1 },
  ],
): Script {
  const top = { primes: parameters.primes.length + 1 - specialPrimes, specialPrimes }
  const specs: SwitchingKeySpec[] = [
    { kind: 'relinearization', ...top },
    ...rotations.map((rotation) => ({ kind: 'rotation', ...top, ...rotation }) as const),
    { kind: 'conjugation', ...top },
  ]
  const digits = specs.map((spec) => seededDigits(parameters, spec))
  const input = seededRows('input', parameters.ringDegree, parameters.primes)

  return (evaluator, record) => {
    const [relinearization, ...keys] = specs.map((spec, index) => evaluator.importKey(spec, digits[index]))
    const fresh = evaluator.importFresh(input, wholeShape(parameters))
    for (let level = top.primes; level >= 1; level--) {
      const operand = evaluator.dropTo(fresh, level)
      const square = evaluator.multiply(operand, operand)
      const relinearized = evaluator.relinearize(square, relinearization)
      record('relinearize', relinearized)
      const [undivided] = evaluator.switchKeys?.(square, [relinearization]) ?? []
      if (level > 1)
        record(
          'relinearize and rescale',
          undivided ? evaluator.divide(undivided, true) : evaluator.rescale(relinearized),
        )
      const serving = keys.filter(({ spec }) => spec.primes >= level)
      for (const [index, rotated] of evaluator.rotate(operand, serving).entries()) {
        record(`rotate by key ${keyName(serving[index].spec)}`, rotated)
      }
      record('the operand afterwards', operand)
    }
  }
}

/** The first word of a seed whose other bytes are zero. */
export const REJECTING_SEED = 14627895

/** Found by search: about one word in 2³⁵ lies past the last whole multiple of a prime, and must be drawn again. */
export function rejectingSeedCase(): { parameters: CkksParameters; script: Script } {
  const [seed, index, word] = [REJECTING_SEED, 415, 0xffffffffdb18d167n]
  const { ringDegree, primes: candidates, specialPrime } = insecureParameters(2 ** 9, 40)
  const primes = candidates.filter((prime) => 2n ** 64n % BigInt(prime) > 2n ** 64n - word).slice(0, 2)
  const parameters = { ringDegree, primes, specialPrime }
  const spec = { kind: 'rotation', step: 1, primes: 2, specialPrimes: 1 } as const
  const digits = seededDigits(parameters, spec)
  const [short, whole] = [1, 2].map((count) => seededRows('a', ringDegree, primes.slice(0, count)))
  for (const bytes of [short, whole, digits[1]]) bytes.fill(0, 0, SEED_BYTES).writeUInt32LE(seed)

  const script: Script = (evaluator, record) => {
    const shape = wholeShape(parameters)
    const input = record('importFresh', evaluator.importFresh(whole, shape))
    record('rotate', evaluator.rotate(input, [evaluator.importKey(spec, digits)])[0])
    // The word that replaces it comes after all the seed's rows, so it depends on their number.
    const drawn = [1, 2].map((seedPrimes) => {
      const fresh = record('one row', evaluator.importFresh(short, { ...shape, primes: 1, seedPrimes }))
      const refusal = { subject: 'The export', code: 'INTERNAL' } as const
      return unpackRows(evaluator.exportCiphertext(fresh), ringDegree, [primes[0], primes[0]], refusal)[
        ringDegree + index
      ]
    })
    expect(new Set([...drawn, Number(word % BigInt(primes[0]))]).size).toBe(3)
  }
  return { parameters, script }
}
