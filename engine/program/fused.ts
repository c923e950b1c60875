// Gives any evaluator the fused operations: its own where it has them, and otherwise its plain ones in turn.

import type {
  Ciphertext,
  Evaluator,
  FusedOperations,
  PlainProducts,
  PlainSum,
  Plaintext,
  Term,
} from '../evaluator.js'
import { withTemporaries } from '../temporaries.js'

export function fusedOperationsOf(evaluator: Evaluator): FusedOperations {
  return {
    sumTerms: (terms, constant) =>
      evaluator.sumTerms?.(terms, constant) ?? sumInTurn(evaluator, terms, constant),
    multiplyPlainSums: (sums) => evaluator.multiplyPlainSums?.(sums) ?? plainSumsInTurn(evaluator, sums),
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

function plainSumsInTurn(evaluator: Evaluator, sums: readonly PlainSum[]): Ciphertext[] {
  return withTemporaries(evaluator, (keep) => {
    const productOf = ({ ciphertexts, plaintexts }: PlainProducts): Ciphertext =>
      keep(evaluator.multiplyPlainSum(ciphertexts, plaintexts))
    let unit: Plaintext | undefined
    const timesI = (value: Ciphertext): Ciphertext => {
      unit ??= keep(evaluator.encodeI(value.primes))
      return productOf({ ciphertexts: [value], plaintexts: [unit] })
    }
    // All products come first, since `simulated` computes those of the same ciphertexts together.
    return sums
      .map(({ real, imaginary }) => [real.map(productOf), imaginary.map(productOf)])
      .map(([real, imaginary]) => {
        const terms = [...real, ...imaginary.map(timesI)].map((value) => ({ factor: 1n, operands: [value] }))
        return sumInTurn(evaluator, terms, 0n)
      })
  })
}
