import { slotCount } from '../../common/ckks/parameters.js'
import { packRows, unpackRows } from '../../common/ckks/residues.js'
import { runMeans } from '../../common/ckks/subring.js'
import type { Ciphertext, EncryptedEvaluator } from '../evaluator.js'

const OWN = { subject: "The server's own ciphertext", code: 'INTERNAL' } as const

/**
 * Exports a ciphertext whose slots repeat with `period`. Of c₀, only its part in that subring is sent. c₁ travels
 * whole.
 */
export function exportCut(
  evaluator: EncryptedEvaluator,
  ciphertext: Ciphertext,
  period?: number,
): Uint8Array {
  const { parameters } = evaluator
  const whole = evaluator.exportCiphertext(ciphertext)
  if (!period || period === slotCount(parameters)) return whole
  const { ringDegree } = parameters
  const [primes, runs] = [parameters.primes.slice(0, ciphertext.primes), 2 * period]
  const half = whole.length / 2
  const first = unpackRows(whole.subarray(0, half), ringDegree, primes, OWN)
  return Buffer.concat([
    packRows(runMeans(first, ringDegree, primes, runs), runs, primes),
    whole.subarray(half),
  ])
}
