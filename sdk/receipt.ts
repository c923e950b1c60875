import type { Traffic } from './connection.js'

/** What every answer says about its own prediction, under either scheme. */
export interface Receipt extends Traffic {
  model: string
  version: string
  /** Identifies the call, in the server's log too. */
  requestId: string
  seconds: number
}
