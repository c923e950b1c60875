// A prediction of many seconds: what it costs each side, how often it shows progress, and how soon a cancelled one stops.

import { setTimeout as sleep } from 'node:timers/promises'
import { formatBytes } from '../../../cli/terminal.js'
import { sum } from '../../../engine/math/vectors.js'
import { cpuSeconds } from '../../csps/usage.js'
import { duration, median } from '../../report.js'
import type { App, Server } from '../contender.js'
import { familyOf, memoryOf } from '../memory.js'
import type { Part } from '../part.js'
import { inTurn, pause, timed } from '../turns.js'

/** Long enough to see a server that goes on computing. */
const AFTER_CANCELLING_MS = 3000

export const long: Part = async ({ contenders, inputs }) => {
  const columns = await inTurn(contenders, async (contender) => {
    const server = await contender.startServer()
    return figuresOf(server, await contender.startApp(server.address), inputs)
  })
  return Object.fromEntries(
    Object.keys(columns[0]).map((heading) => [heading, columns.map((each) => each[heading])]),
  )
}

async function cpuSecondsOf(pid: number): Promise<number> {
  return sum((await familyOf(pid)).map(cpuSeconds))
}

async function figuresOf(
  server: Server,
  app: App,
  inputs: readonly Float32Array[],
): Promise<Record<string, string>> {
  const cold = await app.calls.predict(inputs[0])
  const cpu = (): Promise<number[]> => Promise.all([server.pid, app.pid].map(cpuSecondsOf))
  const before = await cpu()
  const warm = await inTurn(inputs, async (input) => {
    await pause()
    return timed(() => app.calls.follow(input, Number.POSITIVE_INFINITY))
  })
  const [serverCpu, appCpu] = (await cpu()).map((seconds, side) => (seconds - before[side]) / inputs.length)

  const { isCancelled } = await app.calls.follow(inputs[0], 0.1)
  const atCancelling = await cpuSecondsOf(server.pid)
  await sleep(AFTER_CANCELLING_MS)
  const wasted = (await cpuSecondsOf(server.pid)) - atCancelling
  return {
    'warm prediction': duration(median(warm.map(({ seconds }) => seconds))),
    'its CPU time, server and client': `${duration(serverCpu)}, ${duration(appCpu)}`,
    'first prediction after a server start': duration(cold.seconds),
    'both ways, and rounds': `${formatBytes(cold.bytesSent + cold.bytesReceived)}, ${cold.rounds}`,
    'longest wait for progress': duration(Math.max(...warm.map(({ longestSilence }) => longestSilence))),
    "the server's CPU time after a cancellation": isCancelled ? duration(wasted) : '–',
    'server peak': formatBytes((await memoryOf(server.pid)).peak),
    'client peak': formatBytes((await memoryOf(app.pid)).peak),
  }
}
