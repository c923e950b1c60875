// Orders the operations so that both sides work at once: while the client has one ciphertext, the server goes on with
// the others, and waits for an answer only when it has nothing else to do or too many are open.

import { MAX_OPEN_REFRESHES } from '../../engine/program/program.js'
import type { Circuit, Operation } from '../circuits/assembler.js'

/**
 * The most products that may be made before their sum can take them. A wide layer has thousands, of a ciphertext each.
 */
const MOST_EARLY_TERMS = 256

export function interleave(circuit: Circuit): Circuit {
  const receives = circuit.operations.filter(({ op }) => op === 'receive')
  const answers = new Map(receives.map((receive) => [receive.operands[0], receive]))
  const waiting = new Set(circuit.operations.filter(({ op }) => op !== 'receive'))
  const done = new Map<number, Operation>()
  const open: Operation[] = []
  const earlierSums = earlierSumsOf(circuit)
  const early = new Set<number>()
  while (waiting.size > 0 || open.length > 0) {
    for (const operation of waiting) {
      if (open.length === MAX_OPEN_REFRESHES) break
      if (!operation.operands.every((operand) => done.has(operand))) continue
      const sum = earlierSums.get(operation.id)
      if (sum !== undefined && !done.has(sum)) {
        if (early.size === MOST_EARLY_TERMS) continue
        early.add(operation.id)
      }
      for (const operand of operation.operands) early.delete(operand)
      waiting.delete(operation)
      done.set(operation.id, operation)
      if (operation.op === 'send') open.push(answers.get(operation.id) as Operation)
    }
    const oldest = open.shift()
    if (oldest) done.set(oldest.id, oldest)
  }
  return { ...circuit, operations: [...done.values()] }
}

/** For each product with diagonals that is added to an earlier value, that value. */
function earlierSumsOf({ operations }: Circuit): Map<number, number> {
  const terms = new Set(operations.filter(({ op }) => op === 'multiplyDiagonals').map(({ id }) => id))
  const sums = new Map<number, number>()
  for (const { op, operands } of operations) {
    const [earlier, later] = operands.toSorted((a, b) => a - b)
    if (op === 'add' && terms.has(later) && earlier < later) sums.set(later, earlier)
  }
  return sums
}
