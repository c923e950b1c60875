// The rate of two busy callers while a third has been asked for a refresh and does not answer.

import { EventEmitter, once } from 'node:events'
import { startRelay } from '../../relay.js'
import { spread } from '../../report.js'
import { CALLERS, type Contender } from '../contender.js'
import type { Part } from '../part.js'
import { inTurn, timed } from '../turns.js'

const TURNS = 3
/** The predictions of each busy caller in one timing. More could outlast the server's patience with the stalled one. */
const PREDICTIONS = 3
/** More than a prediction's headers and progress, and less than its first masked ciphertext. */
const BYTES_INTO_A_ROUND = 32_000

export const stall: Part = async ({ contenders, inputs: [input] }) => ({
  "the others' rate while one caller stalls": await inTurn(contenders, async (contender) =>
    contender.entry.description.refreshes.length > 0 ? spread(await rateShares(contender, input)) : '–',
  ),
})

async function rateShares(contender: Contender, input: Float32Array): Promise<number[]> {
  const { address } = await contender.startServer()
  const link = await startStallingLink(address)
  const staller = await contender.startApp(link.address)
  const others = await inTurn(CALLERS.slice(1, 3), (caller) => contender.startApp(address, caller))
  const work = (): Promise<{ seconds: number }> =>
    timed(() =>
      Promise.all(
        others.map(({ calls }) => inTurn(Array(PREDICTIONS).fill(input), (each) => calls.predict(each))),
      ),
    )
  const usual = await staller.calls.predict(input)
  await work()

  const shares: number[] = []
  for (let turn = 0; turn < TURNS; turn++) {
    const free = await work()
    const stalled = link.stallInNextRound()
    const answer = staller.calls.predict(input)
    await Promise.race([stalled, answer])
    shares.push(free.seconds / (await work()).seconds)
    link.resume()
    // A prediction that began again has sent its input twice.
    if ((await answer).bytesSent > usual.bytesSent + BYTES_INTO_A_ROUND) {
      throw new Error('The server gave up on the stalled caller before the others had finished.')
    }
  }
  return shares
}

interface StallingLink {
  readonly address: string
  /** Blocks the way up once a refresh is on its way down, and resolves then. */
  stallInNextRound(): Promise<unknown>
  resume(): void
}

async function startStallingLink(server: string): Promise<StallingLink> {
  const events = new EventEmitter()
  let bytesLeft = Infinity
  const { address } = await startRelay(server, {
    beforeChunk(direction, { length }) {
      if (direction === 'up') return bytesLeft <= 0 && once(events, 'resume')
      bytesLeft -= length
      if (bytesLeft <= 0) events.emit('stall')
    },
  })
  return {
    address,
    stallInNextRound() {
      bytesLeft = BYTES_INTO_A_ROUND
      return once(events, 'stall')
    },
    resume() {
      bytesLeft = Infinity
      events.emit('resume')
    },
  }
}
