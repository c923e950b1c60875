// Gives any evaluator the fused operations: its own where it has them, and otherwise its plain ones in turn.

import type { Ciphertext, Evaluator, FusedOperations, Term } from '../evaluator.js'
import { withTemporaries } from '../temporaries.js'

export function fusedOperationsOf(evaluator: Evaluator): FusedOperations {
  return {
    sumTerms: (terms, constant) =>
      evaluator.sumTerms?.(terms, constant) ?? sumInTurn(evaluator, terms, constant),
    multiplyPlainSums: (sums) =>
      evaluator.multiplyPlainSums?.(sums) ??
      sums.map(({ ciphertexts, plaintexts }) => evaluator.multiplyPlainSum(ciphertexts, plaintexts)),
    switchKeys: (ciphertext, keys) =>
      evaluator.switchKeys?.(ciphertext, keys) ??
      (ciphertext.size === 3
        ? [evaluator.relinearize(ciphertext, keys[0])]
        : evaluator.rotate(ciphertext, keys)),
    divide: (ciphertext, rescales) =>
      evaluator.divide?.(ciphertext, rescales) ??
      (rescales ? evaluator.rescale(ciphertext) : evaluator.dropTo(ciphertext, ciphertext.primes)),
  }
}

function sumInTurn(evaluator: Evaluator, terms: readonly Term[], constant: bigint): Ciphertext {
  return withTemporaries(evaluator, (keep) => {
    const valueOfTerm = ({ factor, operands: [left, right] }: Term): Ciphertext => {
      const value = right ? keep(evaluator.multiply(left, right)) : left
      return factor === 1n ? value : keep(evaluator.multiplyInteger(value, factor))
    }
    const values = terms.map(valueOfTerm)
    const last = values.pop() as Ciphertext
    if (values.length === 0) return evaluator.addInteger(last, constant)
    const rest = values.reduce((total, value) => keep(evaluator.add(total, value)))
    return evaluator.add(rest, constant === 0n ? last : keep(evaluator.addInteger(last, constant)))
  })
}
