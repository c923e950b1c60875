// SecretFlow's SPU, with the protocols of Cheetah and BumbleBee. Each party is a driver, and answers:
//   load { network, first, shape, log, isText, setting }   a description
//   connect { rank, addresses }                       nothing, once the keys are exchanged
//   predict { input }                                 the scores, at the client
//   disconnect                                        nothing
//   simulate { tests }                                the scores of each, in a party on its own

import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { type AddressInfo, createServer } from 'node:net'
import { join } from 'node:path'
import { packagePath } from '../../../common/paths.js'
import { timed } from '../../phoenix/turns.js'
import { Driver, GLIBC_TUNABLES, python } from '../driver.js'
import type { Contender } from './contender.js'
import type { Subject } from './subject.js'

/**
 * The fraction bits for each size of word. 32 is the faster. Only 64 can pack its products' results, and so sends far
 * less.
 */
export const FRACTION_BITS = { 32: 11, 64: 16 }
export type WordBits = keyof typeof FRACTION_BITS

const VARIABLES = {
  GLIBC_TUNABLES,
  LD_PRELOAD: packagePath('build', 'peers', 'aligned-malloc.so'),
  // A thread that spins while it waits would take a core from the other party.
  OMP_WAIT_POLICY: 'passive',
}

export interface Source {
  readonly network: string
  readonly publicUntil?: string
}

export async function startSpu(subject: Subject, source: Source, wordBits: WordBits): Promise<Contender> {
  const { shape, encoder } = subject.model.description.input
  const brief = {
    network: source.network,
    first: source.publicUntil,
    shape,
    log: join(subject.folder, 'spu.log'),
    isText: encoder?.kind === 'text',
    setting: { wordBits, fractionBits: FRACTION_BITS[wordBits] },
  }
  const parties = [0, 1].map(() => new Driver(python('spu'), VARIABLES))
  const askBoth = <Reply>(command: string, ...fields: object[]): Promise<Reply[]> =>
    Promise.all(parties.map((party, rank) => party.ask<Reply>(command, fields[rank])))
  const [description] = await askBoth<string>('load', brief, brief)
  return {
    description,
    async connect(link) {
      // Each party listens, and calls the other.
      const [client, server] = await Promise.all(parties.map(freeAddress))
      const views = [
        { rank: 0, addresses: [client, await link.reach(server, 'client')] },
        { rank: 1, addresses: [await link.reach(client, 'server'), server] },
      ]
      const { seconds } = await timed(() => askBoth('connect', ...views))
      return {
        setUpSeconds: seconds,
        pids: parties.map(({ pid }) => pid),
        predict: async ({ encoded }) => (await askBoth<number[]>('predict', { input: [...encoded] }))[0],
        close: async () => void (await askBoth('disconnect')),
      }
    },
    async simulate() {
      const tests = join(subject.folder, 'tests')
      await writeFile(
        tests,
        subject.tests.map(({ encoded }) => encoded),
      )
      return parties[0].ask('simulate', { tests })
    },
    close: async () => void (await Promise.all(parties.map((party) => party.close()))),
  }
}

async function freeAddress(): Promise<string> {
  const server = createServer()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address() as AddressInfo
  await once(server.close(), 'close')
  return `127.0.0.1:${port}`
}
