/** One prediction, from the plain input to the plain class. */
export interface Answer {
  readonly class: number
  readonly seconds: number
  /** The bytes of ciphertexts, both ways. */
  readonly bytes: number
  readonly rounds: number
}

/** A framework at one setting, with its keys made and its model loaded. */
export interface Contender {
  readonly description: string
  readonly keyBytes: number
  /** The process ids of the client and of the server. */
  readonly pids: readonly number[]
  predict(input: Float32Array): Promise<Answer>
  /** The class of each test input, by the framework's model of itself, since real encryption would take hours. */
  simulate(): Promise<number[]>
  close(): Promise<void>
}
