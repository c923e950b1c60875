import type { Link } from './link.js'
import type { Test } from './subject.js'

/** A client and a server, each a process, that have made and exchanged their keys. */
export interface Session {
  readonly setUpSeconds: number
  /** The client's first. */
  readonly pids: readonly number[]
  predict(test: Test): Promise<ArrayLike<number>>
  close(): Promise<void>
}

/** A system at one setting. */
export interface Contender {
  readonly description: string
  /** Whether its server prepares the weights in a first prediction, which is then not counted. */
  readonly warmsUp?: boolean
  connect(link: Link): Promise<Session>
  /** The scores of each test, by the system's model of its own arithmetic. Undefined for one that it refuses. */
  simulate(): Promise<(ArrayLike<number> | undefined)[]>
  close(): Promise<void>
}
