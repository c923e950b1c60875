// What a program costs, read off its instructions. Work is counted in transforms of one row.

import { digitCount, type KeyLevel, type KeySpec } from '../../common/ckks/keys.js'
import { sum } from '../math/vectors.js'
import type { Plan } from '../model/model.js'
import { type Instruction, lastUses, MAX_OPEN_REFRESHES, type Program, resultsOf } from './program.js'
import { isHoisted } from './steps.js'

/** The work of multiplying one row into another, as a share of a transform's. */
const ROW_PRODUCT = 0.07
/** The same for a row of a key, which comes from main memory. */
const KEY_ROW_PRODUCT = 0.15

/** The work of a key switch at this many primes: what hoisted rotations share, and what each pays for itself. */
export function switchWork(primes: number, { specialPrimes }: KeyLevel): { shared: number; own: number } {
  const rows = primes + specialPrimes
  const digitRows = digitCount({ primes, specialPrimes }) * rows
  const division = 2 * (rows + ROW_PRODUCT * primes * specialPrimes)
  const product = 2 * KEY_ROW_PRODUCT * digitRows
  // SEAL's digits are not centred, so a rotation cannot share them.
  if (specialPrimes === 1) return { shared: 0, own: digitRows + product + division }
  return { shared: digitRows + ROW_PRODUCT * primes ** 2, own: product + division }
}

/** The work of any instruction but a key switch. */
export function arithmeticWork({
  op,
  primes,
  operands,
}: Pick<Instruction, 'op' | 'primes' | 'operands'>): number {
  if (op === 'rescale') return 2 * (primes + 1)
  if (op === 'addNoise' || op === 'receive') return 2 * primes
  return op === 'drop' ? 0 : 2 * ROW_PRODUCT * primes * operands.length
}

export function workOfEach(instructions: readonly Instruction[], keys: readonly KeySpec[]): number[] {
  return instructions.map((instruction, position) => {
    if (!('key' in instruction)) return arithmeticWork(instruction)
    const { shared, own } = switchWork(instruction.primes, keys[instruction.key])
    return isHoisted(instructions, position, keys) ? own : shared + own
  })
}

/** A server asks for a plan's work at each prediction, and a large program has 100,000 instructions. */
const knownWork = new WeakMap<Program, number>()

/** A plan's whole work, in residues transformed, so that plans on different rings compare. */
export function workOf({ description: { encryption }, program }: Plan): number {
  if (!knownWork.has(program))
    knownWork.set(program, sum(workOfEach(program.instructions, encryption.keys)) * encryption.ringDegree)
  return knownWork.get(program) as number
}

/** The most memory that one prediction holds in `native`: ciphertexts, the masks of open refreshes, and its noise. */
export function peakBytes({ description, program }: Plan): number {
  const { encryption, certificate, refreshes, upload } = description
  const { instructions, smoothing } = program
  // A product has three polynomials until it is relinearised, and so may any sum of one.
  const rowsOf = (position: number): number => 3 * instructions[position].primes
  let rows = 0
  let mostRows = 0
  for (const [position, freed] of lastUses(instructions, resultsOf(program)).entries()) {
    rows += rowsOf(position)
    mostRows = Math.max(mostRows, rows)
    for (const operand of freed) rows -= rowsOf(operand)
  }
  const masks = Math.min(refreshes.flat().length, MAX_OPEN_REFRESHES)
  const draws = certificate ? upload.rows * (certificate.samples + certificate.preselectSamples) : 0
  return encryption.ringDegree * (4 * mostRows + 8 * masks) + 8 * draws * (smoothing?.rowGains.length ?? 0)
}
