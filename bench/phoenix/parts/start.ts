// From the start of a client's process to its first verdict.

import { formatBytes } from '../../../cli/terminal.js'
import type { Contender } from '../contender.js'
import { type Memory, memoryOf } from '../memory.js'
import type { Part } from '../part.js'
import { againstFirst, takeTurns, timed } from '../turns.js'

const TURNS_WITH_SAVED_KEYS = 3

export interface Start {
  readonly seconds: number
  readonly keyBytes: number
  readonly memory: Memory
}

export async function firstVerdict(
  contender: Contender,
  address: string,
  input: Float32Array,
): Promise<Start> {
  const { app, answer, seconds } = await timed(async () => {
    const app = await contender.startApp(address)
    return { app, answer: await app.calls.predict(input) }
  })
  const memory = await memoryOf(app.pid)
  await app.stop()
  return { seconds, keyBytes: answer.keyBytesSent, memory }
}

/** With no keys the server is new too, and has encoded no weights. With saved ones it is warm. */
export const start: Part = async ({ contenders, inputs: [input], starts }) => {
  const sides = contenders.map((contender) => ({ contender, address: '' }))
  const fresh = await takeTurns(sides, starts, async (side) => {
    await side.contender.reset()
    side.address = (await side.contender.startServer()).address
    return firstVerdict(side.contender, side.address, input)
  })
  const saved = await takeTurns(sides, TURNS_WITH_SAVED_KEYS, ({ contender, address }) =>
    firstVerdict(contender, address, input),
  )
  return {
    'process start to first verdict, with no keys': againstFirst(fresh),
    '… with saved keys': againstFirst(saved),
    'keys uploaded': most(fresh, ({ keyBytes }) => keyBytes),
    'client peak, making keys included': most(fresh, ({ memory }) => memory.peak),
    'client memory afterwards': most(fresh, ({ memory }) => memory.now),
    'client peak with saved keys': most(saved, ({ memory }) => memory.peak),
  }
}

function most(sides: readonly Start[][], bytesOf: (start: Start) => number): string[] {
  return sides.map((turns) => formatBytes(Math.max(...turns.map(bytesOf))))
}
