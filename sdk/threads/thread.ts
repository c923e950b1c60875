import { startWorker } from '#device/workers'
import { messageOf, VeilError } from '../../common/errors.js'
import { openRpc } from '../../common/rpc.js'
import type { Script, WorkerHandle } from './worker.js'

// biome-ignore lint/suspicious/noExplicitAny: Any function is an operation.
export type AnyOperations = Record<string, (...operands: any[]) => unknown>

/**
 * A worker thread's operations as async calls, which it begins in order. It keeps the process alive only while a call
 * is pending.
 */
export class Thread<Operations extends AnyOperations> {
  private readonly handedOver: ArrayBuffer[] = []
  private receive!: (message: unknown) => void
  private readonly rpc = openRpc<AnyOperations>(
    {},
    {
      post: (request) => this.worker?.post(request, this.handedOver.splice(0)),
      listen: (receive) => {
        this.receive = receive
      },
    },
  )
  private readonly started: Promise<void>
  private worker?: WorkerHandle
  private ending?: VeilError
  /** How many calls are pending. */
  load = 0

  /** `name` names the thread in errors. */
  constructor(name: string, script: Promise<Script>) {
    const onEnd = (reason: string) =>
      this.end(new VeilError('INTERNAL', `The ${name} thread failed: ${reason}`))
    this.started = script
      .then((loaded) => {
        if (!this.ending) this.worker = startWorker(loaded, { onMessage: this.receive, onEnd })
      })
      .catch((error) => onEnd(messageOf(error)))
  }

  get hasEnded(): boolean {
    return this.ending !== undefined
  }

  /** The next call moves this array's whole buffer to the thread, and makes no copy of it. */
  handOver({ buffer }: Uint8Array): void {
    this.handedOver.push(buffer as ArrayBuffer)
  }

  async call<Name extends keyof Operations & string>(
    operation: Name,
    ...operands: Parameters<Operations[Name]>
  ): Promise<Awaited<ReturnType<Operations[Name]>>> {
    this.load++
    try {
      await this.started
      this.worker?.hold(true)
      return (await this.rpc.$call(operation, ...operands)) as Awaited<ReturnType<Operations[Name]>>
    } catch (error) {
      throw this.ending ?? (error instanceof VeilError ? error : new VeilError('INTERNAL', messageOf(error)))
    } finally {
      if (--this.load === 0 && !this.ending) this.worker?.hold(false)
    }
  }

  /** Stops the thread, even in mid-operation, and frees its memory. */
  async close(): Promise<void> {
    this.end(new VeilError('CANCELLED', 'The client is closed.'))
    await this.worker?.terminate()
  }

  private end(reason: VeilError): void {
    this.ending ??= reason
    this.rpc.$close()
  }
}
