// A real Redis on loopback, with a password, which is stopped when the test file ends.

import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { atEnd, newFolder } from './server.js'
import { freePorts } from './tools.js'

export const REDIS_PASSWORD = 'password-for-tests'

/** Whether to skip the tests that need it. In CI they run, and fail without it. */
export function lacksRedis() {
  if (process.env.CI || !spawnSync('redis-server', ['--version']).error) return false
  process.stderr.write('Skipping the tests that need redis-server; install the package of that name.\n')
  return true
}

export async function startRedis(port = undefined) {
  port ??= (await freePorts(1))[0]
  const flags = { bind: '127.0.0.1', port, requirepass: REDIS_PASSWORD, save: '', dir: newFolder() }
  const args = Object.entries(flags).flatMap(([name, value]) => [`--${name}`, String(value)])
  const child = spawn('redis-server', args, { stdio: ['ignore', 'pipe', 'inherit'] })
  atEnd(() => child.kill('SIGKILL'))
  await once(child, 'spawn')
  const exited = once(child, 'exit')
  for await (const line of createInterface(child.stdout)) {
    if (!line.includes('Ready to accept connections')) continue
    child.stdout.resume()
    return {
      port,
      url: `redis://:${REDIS_PASSWORD}@127.0.0.1:${port}`,
      signal: (name) => child.kill(name),
      stop: () => child.kill('SIGKILL') && exited,
    }
  }
  throw new Error('redis-server did not start.')
}
