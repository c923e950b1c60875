/** Its weights take 4 bytes for each of 256 slots and 4 primes, in each of `diagonals`. */
export function planOfDiagonals(diagonals) {
  const offsets = [...Array(diagonals).keys()]
  const instructions = [
    { op: 'input', operands: [], scale: 1, primes: 4 },
    { op: 'multiplyDiagonals', operands: [0], scale: 1, primes: 4, constant: 0, first: 0, offsets },
  ]
  const constants = [{ kind: 'table', period: 256, values: new Float64Array() }]
  return {
    description: { encryption: { ringDegree: 16384 } },
    program: { instructions, constants, noise: [] },
  }
}
