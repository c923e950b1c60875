// What the panels are told about one input. Pictures are 28 × 28, row by row.

import type { Progress } from 'veil-inference/sdk'

export type Subject = 'digit' | 'message'
export type Scheme = 'phoenix' | 'unit' | 'phase'
/** One line of figures. A `part` is a share of the nearest figure above it that is not one. */
export type Figure = readonly [name: string, value: string, kind?: 'part']

export interface Outcome {
  readonly status: 'certified' | 'abstained' | 'predicted' | 'withheld' | 'error'
  readonly label?: string
  readonly headline: string
  readonly explanation: string
  readonly figures: readonly Figure[]
}

export interface Leak {
  /** The frame's float16 values. */
  readonly sent: readonly number[]
  readonly sentMagnitudes: readonly number[]
  readonly ownMagnitudes: readonly number[]
  /** One minus the relative distance between those two, and at least 0. */
  readonly match: number
  /** The image that is rebuilt from `sentMagnitudes` alone. */
  readonly rebuilt: readonly number[]
}

export interface Step {
  readonly stage: Progress['stage'] | 'downloading' | 'loading'
  readonly fraction: number
}

export interface News {
  readonly progress?: Step
  /** The ciphertext or frame exactly as it was sent. */
  readonly payload?: Uint8Array<ArrayBuffer>
  readonly leak?: Leak
  /** Present in a scheme's last report. */
  readonly outcome?: Outcome
}
