import { fork } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import type { Readable } from 'node:stream'
import { VeilError } from '../common/errors.js'
import { packagePath } from '../common/paths.js'

export interface Child {
  readonly pid: number
  stop(signal?: NodeJS.Signals): Promise<void>
}

export interface ServerProcess extends Child {
  readonly address: string
  /** Present only with `--web-listen`. */
  readonly webAddress?: string
}

/** Runs `veil serve` as a child, on a free loopback port unless the flags name one. It ends with this process. */
export function spawnServer(
  flags: readonly string[],
  onLogLine: (line: string) => void,
  env = process.env,
): Promise<ServerProcess> {
  return spawnListener<ServerProcess>(['serve', '--listen', '127.0.0.1:0', ...flags], onLogLine, env)
}

/** Runs a command that listens, and gives the addresses that it reports. */
export async function spawnListener<Addresses>(
  args: readonly string[],
  onLogLine: (line: string) => void,
  env = process.env,
): Promise<Addresses & Child> {
  const child = fork(packagePath('dist/cli/main.js'), args, {
    env,
    execArgv: [],
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  })
  createInterface(child.stderr as Readable).on('line', onLogLine)
  const closed = once(child, 'close')
  const [greeting] = await Promise.race([once(child, 'message'), closed])
  if (!(greeting instanceof Object))
    throw new VeilError('UNAVAILABLE', 'The server stopped before it was listening.')
  return {
    ...(greeting as Addresses),
    pid: child.pid as number,
    async stop(signal = 'SIGTERM') {
      child.kill(signal)
      await closed
    },
  }
}
