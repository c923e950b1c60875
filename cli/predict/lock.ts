// Keeps two runs from writing one output. Node has no file locks, so each run makes a folder that names its process
// and then looks for another run's. Of two that start together, at least one sees the other.

import { rmSync } from 'node:fs'
import { mkdir, readdir, rm } from 'node:fs/promises'
import { hostname } from 'node:os'
import { basename, dirname, join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { refusal } from '../../common/errors.js'
import { isSystemError } from '../../common/files.js'

/** Two runs that see each other both back off for a random time, and try again this often. */
const ATTEMPTS = 4
const MAX_PAUSE_MS = 150

const HOST = encodeURIComponent(hostname())

/** Locks `file` until this process ends. Returns a private folder beside it, for drafts. */
export async function lockUntilExit(file: string): Promise<string> {
  const prefix = `.${basename(file)}.lock-`
  const own = join(dirname(file), `${prefix}${process.pid}@${HOST}`)
  const release = (): void => rmSync(own, { recursive: true, force: true })
  for (let attempt = 1; ; attempt++) {
    await mkdir(own, { recursive: true, mode: 0o700 })
    const rival = await rivalOf(own, prefix)
    if (!rival) break
    release()
    if (attempt === ATTEMPTS)
      throw refusal(`Another run is writing ${file}. If that run has ended, delete ${rival}.`)
    await setTimeout(Math.random() * MAX_PAUSE_MS)
  }
  process.once('exit', release)
  return own
}

/**
 * Finds another live run's lock, and deletes those of killed runs. A run on another host cannot be checked, so it
 * counts as alive.
 */
async function rivalOf(own: string, prefix: string): Promise<string | undefined> {
  for (const name of await readdir(dirname(own))) {
    const [, pid, host] = (name.startsWith(prefix) && /^(\d+)@(.*)$/.exec(name.slice(prefix.length))) || []
    if (!pid || name === basename(own)) continue
    const lock = join(dirname(own), name)
    if (host !== HOST || isAlive(Number(pid))) return lock
    await rm(lock, { recursive: true, force: true })
  }
  return undefined
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return !isSystemError(error, 'ESRCH')
  }
}
