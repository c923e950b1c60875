// Reloads files while the server runs. It polls, because Kubernetes swaps a mounted file by a symbolic link and network
// volumes send no events. Whatever fails to load leaves its last good state in service.

import { readFile } from 'node:fs/promises'
import { isDeepStrictEqual } from 'node:util'
import { Mutex } from 'async-mutex'
import type { Logger } from 'pino'
import { messageOf, VeilError } from '../../common/errors.js'

export class Reloader {
  /** Why each source failed, if its last reload did. */
  readonly failures = new Map<string, string | undefined>()
  private readonly sources = new Map<string, () => Promise<void>>()
  private readonly mutex = new Mutex()
  private timer?: NodeJS.Timeout

  constructor(private readonly log: Logger) {}

  add(what: string, reload: () => Promise<void>): void {
    this.sources.set(what, reload)
    this.failures.set(what, undefined)
  }

  /**
   * Gives the files' contents to `apply`, now and whenever they change. A failure is thrown now, and only logged later.
   */
  async follow(what: string, paths: string[], apply: (contents: Buffer[]) => void): Promise<void> {
    let applied: Buffer[] | undefined
    const load = async () => {
      const contents = await Promise.all(paths.map((path) => readFile(path)))
      if (isDeepStrictEqual(contents, applied)) return
      apply(contents)
      if (applied) this.log.info({ what }, 'reloaded')
      applied = contents
    }
    await load().catch((cause) => {
      const message = `The ${what} in ${paths.join(', ')} cannot be used: ${messageOf(cause)}`
      throw new VeilError('INVALID_ARGUMENT', message, { cause })
    })
    this.add(what, load)
  }

  /** Starts polling. With an interval of 0, only `reload` reloads. */
  start(intervalMs: number): void {
    if (intervalMs > 0)
      this.timer = setInterval(() => this.mutex.isLocked() || this.reload(), intervalMs).unref()
  }

  reload(): Promise<void> {
    return this.mutex.runExclusive(async () => {
      for (const [what, load] of this.sources) {
        const reason = await load().then(() => undefined, messageOf)
        if (reason && reason !== this.failures.get(what)) this.log.error({ what, reason }, 'reload failed')
        this.failures.set(what, reason)
      }
    })
  }

  close(): void {
    clearInterval(this.timer)
  }
}
