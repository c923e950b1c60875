import { after } from '#platform/event-loop'
import { SILENCE_MS } from '../../common/web/framing.js'
import { LinkError } from './transport.js'

/**
 * The last second of a wait has its own timer, so that after a blocked or frozen thread the queued messages are seen
 * first.
 */
const LAST_CHANCE_MS = 1000

/**
 * Fires when nothing has been heard for a while. Each message sets a new timer, which a hidden tab delays by a second
 * at most. An interval, or a long chain of timers, may run there only once a minute.
 */
export class SilenceTimer {
  private cancel?: () => void

  constructor(private readonly onSilence: () => void) {}

  restart(limitMs: number): void {
    this.stop()
    this.cancel = after(limitMs - LAST_CHANCE_MS, () => {
      this.cancel = after(LAST_CHANCE_MS, this.onSilence)
    })
  }

  stop(): void {
    this.cancel?.()
  }
}

export function silent(address: string, ms = SILENCE_MS): LinkError {
  return new LinkError(address, `It has been silent for ${ms / 1000} seconds.`)
}
