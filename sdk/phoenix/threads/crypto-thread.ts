import { Worker } from 'node:worker_threads'
import { createBirpc } from 'birpc'
import { messageOf, VeilError } from '../../../common/errors.js'
import { packagePath } from '../../../common/paths.js'
import type { Upcoming } from '../crypto/index.js'
import type { Operations } from './entry.js'

const THREAD_OPTIONS = {
  // The app's own flags, such as --input-type or a loader, may not apply to a thread.
  execArgv: [],
  // Its work is on large arrays, which lie outside this heap, so the usual 48 MB would hold only garbage.
  resourceLimits: { maxYoungGenerationSizeMb: 3 },
}

/** Calls into one worker thread. It keeps the process alive only while a call waits for its answer. */
export class CryptoThread {
  private readonly worker = new Worker(packagePath('dist/sdk/phoenix/threads/entry.js'), THREAD_OPTIONS)
  private readonly rpc = createBirpc<Operations, object, false>(
    {},
    {
      post: (request) => this.worker.postMessage(request),
      on: (receive) => this.worker.on('message', receive),
      deserialize: (reply) =>
        reply.e ? { ...reply, e: new VeilError(reply.e.code, reply.e.message) } : reply,
      proxify: false,
      timeout: -1,
    },
  )
  private waiting = 0
  private ending?: VeilError

  constructor() {
    this.worker.on('error', (error) => {
      this.end(new VeilError('INTERNAL', `The encryption thread failed: ${messageOf(error)}`))
    })
    this.worker.on('exit', () => this.end(new VeilError('INTERNAL', 'The encryption thread stopped.')))
  }

  get hasEnded(): boolean {
    return this.ending !== undefined
  }

  async call<Name extends keyof Operations>(
    operation: Name,
    ...operands: Parameters<Operations[Name]>
  ): Promise<Awaited<ReturnType<Operations[Name]>>> {
    this.waiting++
    this.worker.ref()
    try {
      return await this.rpc.$call(operation, ...(operands as never))
    } catch (error) {
      throw this.ending ?? error
    } finally {
      if (--this.waiting === 0 && !this.ending) this.worker.unref()
    }
  }

  /** Nobody waits for this work, so it does not hold the process. */
  prepare(upcoming: Upcoming): Promise<void> {
    return this.rpc.$callEvent('prepare', upcoming)
  }

  /** Stops the thread, even in mid-operation, and frees its memory. */
  async close(): Promise<void> {
    this.end(new VeilError('CANCELLED', 'The client is closed.'))
    await this.worker.terminate()
  }

  private end(reason: VeilError): void {
    this.ending ??= reason
    this.rpc.$close()
  }
}
