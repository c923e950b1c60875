// Veil pairs and cuts its refreshes to save bytes, and pays for that with a trace. A peer is spared both.

import type { Instruction, Program } from '../../../engine/program/program.js'

/** The same program, with a whole refresh for each ciphertext. */
export function withWholeRefreshes(program: Program): Program {
  const { instructions } = program
  const written: Instruction[] = []
  const moved: number[] = []
  /** For each instruction of a trace, the ciphertexts that were sent and that it has yet to give back. */
  const pending = new Map<number, number[]>()
  /** From the product with i that starts to pack a pair, until it is sent. */
  let pair: number[] | undefined
  for (const [position, instruction] of instructions.entries()) {
    const { op, operands, primes, scale, stage } = instruction
    const from = instructions[operands[0]]
    const sent = pending.get(operands[0])
    if (op === 'send') {
      pending.set(position, pair ?? [operands[0]])
      pair = undefined
    } else if (pair) {
      if (op === 'add' && pair.length === 1) pair.unshift(operands[0])
    } else if (op === 'multiplyI' && !sent) pair = [operands[0]]
    else if (!sent)
      moved[position] = written.push({ ...instruction, operands: operands.map((at) => moved[at]) }) - 1
    // A trace ends where it makes up the scale that the client's halvings took.
    else if (scale > from.scale || (instruction.op === 'receive' && !instruction.cut)) {
      const source = sent.shift() as number
      const send = {
        op: 'send',
        operands: [moved[source]],
        primes: instructions[source].primes,
        scale,
        stage,
      } as const
      const operand = written.push({ ...send, operands: [...send.operands] }) - 1
      moved[position] = written.push({ op: 'receive', operands: [operand], primes, scale, stage }) - 1
    } else pending.set(position, sent)
  }
  return { ...program, instructions: written }
}
