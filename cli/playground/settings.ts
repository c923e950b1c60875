/** What the command writes into the page's script. */
export interface Settings {
  /** `unit` leaks the digit, so it is named only when the server is the playground's own. */
  readonly models: {
    readonly text: string
    readonly phoenix: string
    readonly phase: string
    readonly unit?: string
  }
  /** The page's address is the same whatever it relays to, so each `--server` gets a key database of its own. */
  readonly keyDir?: string
  readonly retrySeconds: number
  readonly maxAlpha?: number
  readonly minRadius?: number
  readonly maxPredictionMb?: number
}

/** A POST here gets the text example's encoder into the cache, and a GET then reads it. */
export const ENCODER_URL = '/encoder.veil'

/** A line of the answer to that POST. The last says `isReady`, or gives the error. */
export interface EncoderNews {
  readonly fraction?: number
  readonly isReady?: boolean
  readonly error?: string
}
