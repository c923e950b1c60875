import { LinkError } from './transport/transport.js'

export type ConnectionChange = { status: 'connected' } | { status: 'disconnected'; reason: string }

/** Tracks whether calls reach the server, and reports changes. An idle connection that closes is not a change. */
export class Reachability {
  hasAnswered = false
  private status?: ConnectionChange['status']

  constructor(private readonly onChange?: (change: ConnectionChange) => void) {}

  answered(): void {
    this.hasAnswered = true
    if (this.status !== 'connected') this.become({ status: 'connected' })
  }

  failed(error: unknown): void {
    if (!(error instanceof LinkError) || this.status === 'disconnected') return
    this.become({ status: 'disconnected', reason: error.message })
  }

  /** Calls the app's listener in a microtask, so that it cannot disturb the call that saw the change. */
  private become(change: ConnectionChange): void {
    this.status = change.status
    queueMicrotask(() => this.onChange?.(change))
  }
}
