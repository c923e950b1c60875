// One column of the benchmark: a plan of one model, and the real servers and clients that run it.

import { fork } from 'node:child_process'
import { once } from 'node:events'
import { cp, readFile, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { BirpcReturn } from 'birpc'
import { spawnServer } from '../../cli/server-process.js'
import { ENCODER_FILE } from '../../common/encoder/file.js'
import { unlessMissing } from '../../common/files.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { packagePath } from '../../common/paths.js'
import { openRpc } from '../../common/rpc.js'
import type { ClientCalls, ClientSettings } from './client.js'

export const CALLERS = Array.from({ length: 100 }, (_, index) => `caller-${index}`)

export interface Entry {
  readonly modelDirectory: string
  readonly description: PhoenixDescription
  /** The folder that holds both sides' keys. */
  readonly folder: string
}

export interface Server {
  readonly address: string
  readonly pid: number
  /** How many predictions so far found their keys not in memory. */
  keyLoads(): Promise<number>
}

export interface App {
  readonly pid: number
  readonly calls: BirpcReturn<ClientCalls, object>
  stop(): Promise<void>
}

export class Contender {
  private readonly running: { stop(): Promise<void> }[] = []

  private constructor(readonly entry: Entry) {}

  static async open(entry: Entry): Promise<Contender> {
    const contender = new Contender(entry)
    await rm(contender.path('models'), { recursive: true, force: true })
    await cp(entry.modelDirectory, contender.path('models', entry.description.name), { recursive: true })
    // The servers listen on loopback alone, so a caller's name does as its token.
    await writeFile(contender.path('tokens'), CALLERS.map((caller) => `${caller} ${caller}\n`).join(''))
    return contender
  }

  /** Keys belong to an address, so a server that runs alone takes the address of the one before it. */
  async startServer(...flags: string[]): Promise<Server> {
    const paths = [
      '--models',
      this.path('models'),
      '--data-dir',
      this.path('data'),
      '--tokens-file',
      this.path('tokens'),
    ]
    const isAlone = this.running.length === 0
    const address = isAlone && (await unlessMissing(readFile(this.path('address'), 'utf8')))
    const listen = address ? ['--listen', address] : []
    let metricsAddress: string | undefined
    const server = await spawnServer(
      [...paths, ...listen, '--evaluator', 'native', '--metrics-listen', '127.0.0.1:0', ...flags],
      (line) => {
        if (!line.startsWith('{')) console.error(line)
        metricsAddress ??= /"metricsAddress":"([^"]+)"/.exec(line)?.[1]
      },
    )
    this.running.push(server)
    if (isAlone) await writeFile(this.path('address'), server.address)
    return {
      ...server,
      async keyLoads() {
        const metrics = await (await fetch(`http://${metricsAddress}/metrics`)).text()
        const count = /^veil_key_loads_total (\d+)/m.exec(metrics)?.[1]
        if (!count) throw new Error('The server does not count its key loads.')
        return Number(count)
      },
    }
  }

  /** Starts a process, and waits until its model is open. */
  async startApp(address: string, caller = CALLERS[0]): Promise<App> {
    const { name, plan, input } = this.entry.description
    const settings: ClientSettings = {
      address,
      keyDir: this.path('keys'),
      model: name,
      plan,
      encoder: input.encoder && this.path('models', name, ENCODER_FILE),
    }
    const child = fork(packagePath('dist/bench/phoenix/client.js'), [JSON.stringify(settings)], {
      serialization: 'advanced',
    })
    const calls = openRpc<ClientCalls>(
      {},
      { post: (message) => child.send(message), listen: (receive) => child.on('message', receive) },
    )
    const ended = once(child, 'exit').then(() => calls.$close(new Error('A client has ended.')))
    const stop = (): Promise<void> => {
      child.kill()
      return ended
    }
    this.running.push({ stop })
    await calls.open(caller)
    return { pid: child.pid as number, calls, stop }
  }

  /** Ends its servers and apps. Their keys stay. */
  async stop(): Promise<void> {
    for (const each of this.running.splice(0).reverse()) await each.stop()
  }

  /** Stops everything, and deletes both sides' keys. */
  async reset(): Promise<void> {
    await this.stop()
    for (const name of ['keys', 'data']) await rm(this.path(name), { recursive: true, force: true })
  }

  private path(...names: string[]): string {
    return join(this.entry.folder, ...names)
  }
}
