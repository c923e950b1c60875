// Moving a polynomial from some primes qⱼ, of product D, to others (Bajard, Eynard, Hasan and Zucca, SAC 2016). A
// coefficient x becomes Σ yⱼ · D/qⱼ, where yⱼ = x · (D/qⱼ)⁻¹ modulo qⱼ. That is x plus a small multiple of D.

import { addMod, inverseMod, multiplyMod, residueOf, subtractMod } from '../../../common/ckks/modular.js'
import type { CoefficientRow } from './ntt.js'
import { type Basis, constant, type Polynomial, sumOfProducts } from './polynomial.js'

/**
 * Converts a polynomial in NTT form from one basis to another. With `centred`, each yⱼ runs from −⌊qⱼ/2⌋ and not from
 * 0, so that converting commutes with rotating.
 */
export function convert(polynomial: Polynomial, from: Basis, to: Basis, centred: boolean): Polynomial {
  const terms = from.map((ntt, index) => {
    const { prime } = ntt
    const cofactor = productOf(from) / BigInt(prime)
    const inverse = inverseMod(residueOf(cofactor, prime), prime)
    // Added to keep yⱼ unsigned, and taken off again by the offset.
    const bias = centred ? prime >> 1 : 0
    const ys = ntt.inverse(polynomial[index].slice())
    for (let term = 0; term < ys.length; term++)
      ys[term] = addMod(multiplyMod(ys[term], inverse, prime), bias, prime)
    return { ys, cofactor, bias }
  })
  const offset = terms.reduce((total, { cofactor, bias }) => total - cofactor * BigInt(bias), 0n)
  return to.map((ntt) => {
    if (from.includes(ntt)) return polynomial[from.indexOf(ntt)]
    const row: CoefficientRow = new Uint32Array(polynomial[0].length).fill(residueOf(offset, ntt.prime))
    for (const { ys, cofactor } of terms) addMultiple(row, ys, residueOf(cofactor, ntt.prime), ntt.prime)
    return ntt.forward(row)
  })
}

/**
 * Divides by the primes of `divisor`, whose rows follow those of `kept`, after subtracting the converted remainder.
 * With one prime, that rounds to the nearest integer.
 */
export function divide(polynomial: Polynomial, kept: Basis, divisor: Basis): Polynomial {
  const remainder = convert(polynomial.slice(kept.length), divisor, kept, true)
  return kept.map(({ prime }, index) => {
    const inverse = inverseMod(residueOf(productOf(divisor), prime), prime)
    const row = polynomial[index].slice()
    for (let place = 0; place < row.length; place++) {
      row[place] = multiplyMod(subtractMod(row[place], remainder[index][place], prime), inverse, prime)
    }
    return row
  })
}

/** Multiplies a polynomial by the divisor, whose own rows are thus 0. `divide` undoes it exactly. */
export function multiplyBy(polynomial: Polynomial, kept: Basis, divisor: Basis): Polynomial {
  const product = sumOfProducts(kept, [polynomial], [constant(kept, productOf(divisor))])
  return [...product, ...divisor.map(() => new Uint32Array(polynomial[0].length))]
}

function productOf(basis: Basis): bigint {
  return basis.reduce((product, { prime }) => product * BigInt(prime), 1n)
}

function addMultiple(row: CoefficientRow, ys: CoefficientRow, weight: number, prime: number): void {
  for (let term = 0; term < row.length; term++) {
    row[term] = addMod(row[term], multiplyMod(ys[term], weight, prime), prime)
  }
}
