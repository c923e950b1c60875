// The libraries, and the settings that each is tried at. A driver answers:
//   open { ringDegree, primes, wideBottom, maxModulusBits, … }   its own primes, or null if they pass the limit
//   load { workload }                                            a description of what it chose
//   run { task, threads }                                        seconds
//   transform                                                    the seconds of one NTT, at best
//   decrypt                                                      the last result's slots, at scale 1
// A refresh is the client's work. A driver does it in its first run, and later runs are given the same answer.

import { chainOf } from '../../../common/ckks/parameters.js'
import type { PlanName } from '../../../common/models/description.js'
import { type CommandLine, compiled, Driver, GLIBC_TUNABLES, python } from '../driver.js'
import type { Contender } from './contender.js'
import { refreshedWithin } from './real-ring.js'
import { type Tasks, VERDICT } from './tasks.js'
import { workloadOf } from './workload.js'

/** The standard's table for 128 bits, which these libraries go by. Veil keeps to a later and stricter one. */
const MAX_MODULUS_BITS: Readonly<Record<number, number>> = { 8192: 218, 16384: 438, 32768: 881 }

export interface Setting {
  readonly wideBottom: boolean
  readonly realRing?: boolean
  /** For OpenFHE. Lattigo times its choices for each level, and SEAL has none. */
  readonly primesPerDigit?: number
}

export interface Library {
  readonly name: string
  readonly command: CommandLine
  readonly threads: readonly number[]
  readonly usesAvx512?: boolean
  readonly hoists?: boolean
  readonly exposesTransform?: boolean
  readonly settings: readonly Setting[]
}

/** It saves a row. Narrow primes can be faster with AVX-512, and leave OpenFHE room for its special ones. */
const WIDE = { wideBottom: true }
const BOTTOMS = [{ wideBottom: false }, WIDE]

export const LIBRARIES: readonly Library[] = [
  {
    name: 'SEAL with HEXL',
    command: compiled('seal-hexl'),
    threads: [1, 2],
    usesAvx512: true,
    exposesTransform: true,
    settings: BOTTOMS,
  },
  { name: 'SEAL', command: compiled('seal-avx2'), threads: [1], exposesTransform: true, settings: [WIDE] },
  {
    name: 'Lattigo',
    command: compiled('lattigo'),
    threads: [1, 2],
    hoists: true,
    exposesTransform: true,
    settings: [WIDE, { ...WIDE, realRing: true }],
  },
  {
    name: 'OpenFHE',
    command: python('openfhe'),
    threads: [1, 2],
    hoists: true,
    // Its special primes have 60 bits, and the limit has room for two.
    settings: [3, 4].map((primesPerDigit) => ({ wideBottom: false, primesPerDigit })),
  },
]

export interface Peer {
  readonly description: string
  /** On the real ring they are those of `one-round`, which counts in another way. */
  readonly expectedVotes: readonly number[]
  /** The tasks that it has besides the verdict. */
  readonly kernels: readonly string[]
  onThreads(threads: number): Contender
  close(): Promise<void>
}

/** Starts a peer. Undefined if the setting does not apply to the plan, or is under 128 bits. */
export async function startPeer(
  library: Library,
  setting: Setting,
  plan: PlanName,
  tasksFor: (plan: PlanName) => Tasks,
): Promise<Peer | undefined> {
  const own = tasksFor(plan)
  const { ringDegree } = own.description.encryption
  const tasks = setting.realRing ? onRealRing(own, tasksFor('one-round')) : own
  if (!tasks) return undefined
  const mostPrimes = Math.max(...tasks.programs[VERDICT].instructions.map(({ primes }) => primes))

  const driver = new Driver(library.command, { GLIBC_TUNABLES })
  const primes = await driver.ask<number[] | null>('open', {
    ...setting,
    ringDegree,
    primes: chainOf(tasks.description.encryption).slice(setting.wideBottom ? 1 : 0, mostPrimes),
    maxModulusBits: MAX_MODULUS_BITS[ringDegree],
  })
  if (!primes) {
    await driver.close()
    return undefined
  }
  const workload = workloadOf(tasks, { ...setting, primes }, library.hoists ?? false)
  return {
    description: await driver.ask('load', { workload }),
    expectedVotes: tasks.votes,
    kernels: Object.keys(tasks.programs).filter((task) => task !== VERDICT),
    onThreads: (threads) => ({
      run: (task) => driver.ask('run', { task, threads }),
      ...(library.exposesTransform && { transform: () => driver.ask('transform') }),
      async votes() {
        const slots = await driver.ask<number[]>('decrypt')
        return tasks.description.result.slots.map((slot) => slots[slot] / workload.resultScale)
      },
    }),
    close: () => driver.close(),
  }
}

function onRealRing(own: Tasks, oneRound: Tasks): Tasks | undefined {
  if (oneRound.description.encryption.ringDegree !== 2 * own.description.encryption.ringDegree)
    return undefined
  const mostPrimes = Math.max(...own.description.encryption.keys.map(({ primes }) => primes))
  return { ...oneRound, programs: { [VERDICT]: refreshedWithin(oneRound.programs[VERDICT], mostPrimes) } }
}
