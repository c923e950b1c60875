import { BusyError, FinalError, hasCode } from '../common/grpc/status.js'
import { abortable } from '../common/waiting.js'

const FIRST_DELAY_MS = 50
const LONGEST_DELAY_MS = 2000
/** Long enough for a replica to restart. */
const DEFAULT_RETRY_SECONDS = 30
/** A server that has never answered is more likely a wrong address than a restart. */
const FIRST_CONTACT_RETRY_SECONDS = 3

export function patienceMs(retrySeconds: number | undefined, hasAnswered: boolean): number {
  return 1000 * (retrySeconds ?? (hasAnswered ? DEFAULT_RETRY_SECONDS : FIRST_CONTACT_RETRY_SECONDS))
}

export function isTransient(error: unknown): boolean {
  if (error instanceof FinalError) return false
  return error instanceof BusyError || hasCode(error, 'UNAVAILABLE', 'ABORTED')
}

/** The waits between the attempts of one operation: doubling, with jitter, and never under the server's hint. */
export class Backoff {
  private delayMs = FIRST_DELAY_MS
  private giveUpAt?: number

  /** `closed` cuts every wait short. */
  constructor(
    private readonly patienceMs: number,
    private readonly closed: AbortSignal,
  ) {}

  /** Waits for the next attempt, or throws `error` once patience, counted from the first failure, runs out. */
  async wait(error: unknown, signal?: AbortSignal): Promise<void> {
    this.giveUpAt ??= performance.now() + this.patienceMs
    const hintMs = error instanceof BusyError ? error.retryAfterMs : 0
    const waitMs = hintMs + this.delayMs * (0.5 + Math.random() / 2)
    if (performance.now() + waitMs > this.giveUpAt) throw error
    this.delayMs = Math.min(2 * this.delayMs, LONGEST_DELAY_MS)
    let timer: ReturnType<typeof setTimeout>
    const slept = new Promise((resolve) => {
      timer = setTimeout(resolve, waitMs)
    })
    await abortable(abortable(slept, this.closed), signal).finally(() => clearTimeout(timer))
  }
}

/** Repeats an attempt for as long as it fails with a transient error and the backoff allows. */
export async function retry<T>(
  attempt: () => Promise<T>,
  newBackoff: () => Backoff,
  signal?: AbortSignal,
): Promise<T> {
  let backoff: Backoff | undefined
  while (true) {
    try {
      return await attempt()
    } catch (error) {
      if (!isTransient(error)) throw error
      backoff ??= newBackoff()
      await backoff.wait(error, signal)
    }
  }
}
