// What the two listeners have in common.

import type { ProxyCalls } from './calls.js'
import type { Tls } from './guards.js'
import type { InferenceService } from './service.js'

export interface PortParts {
  readonly service: InferenceService
  readonly calls: ProxyCalls
  readonly tls?: Tls
  readonly maxRequestBytes: number
}

export interface Port {
  /** HOST:PORT, with the port that the system chose if 0 was asked for. */
  readonly address: string
  /** Takes no more calls, and resolves when the last has ended. */
  drain(): Promise<void>
  cutOff(): void
}
