// Orders the operations so that both sides work at once: while the client has one ciphertext, the server goes on with
// the others, and waits for an answer only when it has nothing else to do or too many are open.

import { MAX_OPEN_REFRESHES } from '../../engine/program/program.js'
import type { Circuit, Operation } from '../circuits/assembler.js'

export function interleave(circuit: Circuit): Circuit {
  const receives = circuit.operations.filter(({ op }) => op === 'receive')
  const answers = new Map(receives.map((receive) => [receive.operands[0], receive]))
  const waiting = new Set(circuit.operations.filter(({ op }) => op !== 'receive'))
  const done = new Map<number, Operation>()
  const open: Operation[] = []
  while (waiting.size > 0 || open.length > 0) {
    for (const operation of waiting) {
      if (open.length === MAX_OPEN_REFRESHES) break
      if (!operation.operands.every((operand) => done.has(operand))) continue
      waiting.delete(operation)
      done.set(operation.id, operation)
      if (operation.op === 'send') open.push(answers.get(operation.id) as Operation)
    }
    const oldest = open.shift()
    if (oldest) done.set(oldest.id, oldest)
  }
  return { ...circuit, operations: [...done.values()] }
}
