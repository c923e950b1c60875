// Tracks whether this replica keeps failing. A load balancer ejects a replica after several faults in a row, and any
// success restarts its count. So a failing replica must withhold its cheap successes: progress messages, and answers to
// clients' health checks.

import { status } from '@grpc/grpc-js'

const FAILING_STREAK = 3
/** How long a fault counts as recent: longer than a client waits between attempts, and shorter than an ejection. */
const RECENT_MS = 10_000

export const isServerFault = (code: status): boolean =>
  code === status.INTERNAL || code === status.UNAVAILABLE

export class FaultStreaks {
  private readonly byMethod = new Map<string, { length: number; lastAt: number }>()

  record(method: string, code: status): void {
    if (code === status.OK) this.byMethod.delete(method)
    else if (isServerFault(code)) {
      const length = (this.byMethod.get(method)?.length ?? 0) + 1
      this.byMethod.set(method, { length, lastAt: performance.now() })
    }
  }

  /** Whether the method's last few calls all failed. It stays so until one succeeds. */
  isFailing(method: string): boolean {
    return (this.byMethod.get(method)?.length ?? 0) >= FAILING_STREAK
  }

  /** Whether any failing method has failed again recently. */
  get isAnyFailingNow(): boolean {
    return [...this.byMethod].some(
      ([method, { lastAt }]) => this.isFailing(method) && performance.now() - lastAt < RECENT_MS,
    )
  }
}
