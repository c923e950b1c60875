// What many callers cost one server. Nothing here is timed.

import { formatBytes } from '../../../cli/terminal.js'
import type { App, Contender, Server } from '../contender.js'
import { memoryOf } from '../memory.js'
import type { Part } from '../part.js'
import { inTurn } from '../turns.js'

/** Far more than is loaded here, so that no caller's keys make room for another's. */
const ROOMY_CACHE_MB = 100_000
/** Callers are added until they take this much, which dwarfs the garbage that the server has yet to collect. */
const ENOUGH_BYTES = 2e9

export const memory: Part = async ({ contenders, inputs: [input], callers }) => ({
  "server's memory for each loaded caller": await inTurn(contenders, async (contender) => {
    const { server, app } = await withStoredKeys(contender, callers, '--key-cache-mb', String(ROOMY_CACHE_MB))
    const [first, ...others] = callers
    // The first caller also pays for the weights and the working memory.
    await inTurn([first, first], (caller) => app.calls.predict(input, caller))
    const before = (await memoryOf(server.pid)).now
    let added = 0
    let growth = 0
    while (added < others.length && growth < ENOUGH_BYTES) {
      await app.calls.predict(input, others[added++])
      growth = (await memoryOf(server.pid)).now - before
    }
    await loadsAfterOneTurn(server, 1 + added)
    await contender.stop()
    return `${formatBytes(growth / added)}, over ${added} more`
  }),
})

export const reloads: Part = async ({ contenders, inputs: [input], callers }) => ({
  [`key reloads, with ${callers.length} callers taking turns`]: await inTurn(
    contenders,
    async (contender) => {
      const { server, app } = await withStoredKeys(contender, callers)
      const turn = (): Promise<unknown> => inTurn(callers, (caller) => app.calls.predict(input, caller))
      await turn()
      const firstLoads = await loadsAfterOneTurn(server, callers.length)
      await turn()
      const count = (await server.keyLoads()) - firstLoads
      await contender.stop()
      return `${count} in ${callers.length} predictions`
    },
  ),
})

/** A new server that has every caller's keys on disk, and none in memory. */
async function withStoredKeys(
  contender: Contender,
  callers: readonly string[],
  ...flags: string[]
): Promise<{ server: Server; app: App }> {
  const uploader = await contender.startApp((await contender.startServer()).address)
  await inTurn(callers, (caller) => uploader.calls.open(caller))
  await contender.stop()
  const server = await contender.startServer(...flags)
  return { server, app: await contender.startApp(server.address) }
}

/**
 * Checks that the server loaded each caller's keys. They are equal, so a server that shared them would look better than
 * it is.
 */
async function loadsAfterOneTurn(server: Server, callers: number): Promise<number> {
  const loads = await server.keyLoads()
  if (loads !== callers) throw new Error(`The server loaded keys ${loads} times for ${callers} callers.`)
  return loads
}
