// Routes a call over a WebSocket to its handler, and calls that as grpc-js would.

import type {
  ServerMethodDefinition,
  ServiceDefinition,
  StatusObject,
  UntypedServiceImplementation,
} from '@grpc/grpc-js'
import type { WebCall } from './call.js'

type Handler = (call: WebCall, respond: (failure: StatusObject | null, response?: unknown) => void) => void

export interface Route {
  readonly method: ServerMethodDefinition<unknown, unknown>
  readonly handler: Handler
}

export class Routes {
  private readonly byPath = new Map<string, Route>()
  /** Calls whose only request has not come whole, oldest first. They have no known caller yet. */
  private readonly unhandled = new Set<WebCall>()

  constructor(
    private readonly mostUnhandled: number,
    private readonly idleMs: number,
  ) {}

  addService(service: ServiceDefinition, handlers: UntypedServiceImplementation): void {
    for (const [name, method] of Object.entries(service)) {
      this.byPath.set(method.path, { method, handler: handlers[name] as unknown as Handler })
    }
  }

  find(path: string): Route | undefined {
    return this.byPath.get(path)
  }

  async serve(call: WebCall, { method, handler }: Route): Promise<void> {
    try {
      if (!method.requestStream) await this.awaitRequest(call)
      if (call.destroyed) return
      handler(call, (failure, response) => (failure ? call.emit('error', failure) : call.end(response)))
    } catch (error) {
      call.fail(error)
    }
  }

  private async awaitRequest(call: WebCall): Promise<void> {
    this.unhandled.add(call)
    if (this.unhandled.size > this.mostUnhandled) {
      const [oldest] = this.unhandled
      this.unhandled.delete(oldest)
      oldest.reset()
    }
    const timer = setTimeout(() => call.reset(), this.idleMs)
    await call.takeRequest().finally(() => {
      clearTimeout(timer)
      this.unhandled.delete(call)
    })
  }
}
