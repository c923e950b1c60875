// Arithmetic on polynomials in NTT form, where everything acts on each residue alone. Rows are never changed once
// they are made, so results share them freely.

import { addMod, multiplyMod, residueOf } from '../../../common/ckks/modular.js'
import type { CoefficientRow, Ntt, NttRow } from './ntt.js'

/** An RNS basis: some primes, each with its transform. */
export type Basis = readonly Ntt[]

/** A row of residues for each prime of a basis. */
export type Polynomial = readonly NttRow[]

/** Expands a short row to `length` by repeating each residue. `Ntt` says why that is the same polynomial. */
export function stretch(row: NttRow, length: number): NttRow {
  if (row.length === length) return row
  const runBits = Math.log2(length / row.length)
  const stretched = new Uint32Array(length)
  for (let place = 0; place < length; place++) stretched[place] = row[place >> runBits]
  return stretched
}

export function constant(basis: Basis, integer: bigint): Polynomial {
  return basis.map(({ prime }) => Uint32Array.of(residueOf(integer, prime)))
}

export function fromCoefficients(basis: Basis, coefficients: BigInt64Array): Polynomial {
  return basis.map((ntt) => {
    const row: CoefficientRow = new Uint32Array(coefficients.length).map((_, term) =>
      residueOf(coefficients[term], ntt.prime),
    )
    return ntt.forward(row)
  })
}

/** left + right. The rows of `right` may be short, as for `stretch`. */
export function sum(basis: Basis, left: Polynomial, right: Polynomial): Polynomial {
  return basis.map(({ prime }, index) => {
    const row = left[index].slice()
    const addend = stretch(right[index], row.length)
    for (let place = 0; place < row.length; place++) row[place] = addMod(row[place], addend[place], prime)
    return row
  })
}

/** Σ lefts[i] · rights[i]. The rows of `rights` may be short, as for `stretch`. */
export function sumOfProducts(
  basis: Basis,
  lefts: readonly Polynomial[],
  rights: readonly Polynomial[],
): Polynomial {
  return basis.map(({ prime }, index) => {
    const row = new Uint32Array(lefts[0][index].length)
    for (const [term, left] of lefts.entries()) {
      addProduct(row, left[index], stretch(rights[term][index], row.length), prime)
    }
    return row
  })
}

function addProduct(row: NttRow, left: NttRow, right: NttRow, prime: number): void {
  for (let place = 0; place < row.length; place++) {
    row[place] = addMod(row[place], multiplyMod(left[place], right[place], prime), prime)
  }
}

export function permute(polynomial: Polynomial, sources: Uint32Array): Polynomial {
  return polynomial.map((row) => {
    const permuted = new Uint32Array(row.length)
    for (let place = 0; place < row.length; place++) permuted[place] = row[sources[place]]
    return permuted
  })
}
