// Over a link of 20 Mbit/s each way, with a round trip of 50 ms.

import type { Part } from '../part.js'
import { slowLink, startRelay } from '../relay.js'
import { againstFirst, inTurn, race, takeTurns } from '../turns.js'
import { firstVerdict } from './start.js'

const LINK = slowLink(20e6, 25)

export const link: Part = async ({ contenders, inputs }) => {
  const apps = await inTurn(contenders, async (contender) => {
    const { address } = await contender.startServer()
    // Keys that the server lacks go round the link.
    await (await contender.startApp(address)).stop()
    return contender.startApp(await startRelay(address, LINK, LINK))
  })
  return { 'warm prediction over 20 Mbit/s and 50 ms': againstFirst((await race(apps, inputs)).warm) }
}

/** The keys cross the link too, at 150 MB a minute. */
export const linkStart: Part = async ({ contenders, inputs: [input], starts }) => {
  const fresh = await takeTurns(contenders, starts, async (contender) => {
    await contender.reset()
    const { address } = await contender.startServer()
    return firstVerdict(contender, await startRelay(address, LINK, LINK), input)
  })
  return { 'first verdict with no keys, over 20 Mbit/s and 50 ms': againstFirst(fresh) }
}
