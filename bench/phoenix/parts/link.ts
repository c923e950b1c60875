// Over a link of 20 Mbit/s each way, with a round trip of 50 ms.

import { startRelay } from '../../relay.js'
import type { Part } from '../part.js'
import { againstFirst, inTurn, race, takeTurns } from '../turns.js'
import { firstVerdict } from './start.js'

const LINK = { bytesPerSecond: 20e6 / 8, roundTripMs: 50 }

export const link: Part = async ({ contenders, inputs }) => {
  const apps = await inTurn(contenders, async (contender) => {
    const { address } = await contender.startServer()
    // Keys belong to an address, so they go up at full speed through the port that is then made slow.
    const fast = await startRelay(address)
    await (await contender.startApp(fast.address)).stop()
    fast.close()
    const slow = await startRelay(address, { ...LINK, port: Number(fast.address.split(':')[1]) })
    return contender.startApp(slow.address)
  })
  return { 'warm prediction over 20 Mbit/s and 50 ms': againstFirst((await race(apps, inputs)).warm) }
}

/** The keys cross the link too, at 150 MB a minute. */
export const linkStart: Part = async ({ contenders, inputs: [input], starts }) => {
  const fresh = await takeTurns(contenders, starts, async (contender) => {
    await contender.reset()
    const { address } = await contender.startServer()
    return firstVerdict(contender, (await startRelay(address, LINK)).address, input)
  })
  return { 'first verdict with no keys, over 20 Mbit/s and 50 ms': againstFirst(fresh) }
}
