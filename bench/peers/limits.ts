// The least work in a prediction by Veil's method, to set against what the machine can do at best.

import type { Operation } from './recorder.js'

const RESIDUE_BYTES = 4

/** Modular multiplications, of which each butterfly of a transform has one. */
export function multiplications({ op, operands, primes, size }: Operation, ringDegree: number): number {
  const transform = Math.log2(ringDegree) / 2
  const perCoefficient: Partial<Record<Operation['op'], number>> = {
    multiplyInteger: size * primes,
    multiplyPlainSum: size * primes * operands.length,
    multiply: (operands[0] === operands[1] ? 3 : 4) * primes,
    rescale: size * ((primes + 1) * transform + primes),
  }
  // Each prime's digit is carried to every prime and the special one, and both polynomials come back.
  const keySwitch = (primes + 1) * (primes + 2) * transform + keyRows(primes) + 2 * primes
  return ringDegree * (switchesKey(op) ? keySwitch : (perCoefficient[op] ?? 0))
}

export function keyBytesRead({ op, primes }: Operation, ringDegree: number): number {
  return switchesKey(op) ? keyRows(primes) * ringDegree * RESIDUE_BYTES : 0
}

function switchesKey(op: Operation['op']): boolean {
  return op === 'rotate' || op === 'relinearize'
}

/** A digit for each prime, of two polynomials, with a row for each prime and the special one. */
function keyRows(primes: number): number {
  return primes * 2 * (primes + 1)
}
