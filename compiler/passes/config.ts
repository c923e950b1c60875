// Every choice that the passes need. The planner makes them.

import { z } from 'zod'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import type { CertificateSettings, Packing } from '../../common/models/description.js'
import type { Threshold } from '../circuits/threshold.js'
import type { LayoutFamily } from '../layout/layout.js'
import type { Series } from '../math/chebyshev.js'

const stages = z.array(z.array(z.number()))

export const comparisonSchema = z.object({
  /** Differences of logits within ±range are compared rightly; beyond it the result is ruined. */
  range: z.number().positive(),
  /** A difference d enters the first stage as d · gain − shift. */
  gain: z.number().positive(),
  shift: z.number().min(0),
  /** The composite that approximates the sign, in the Chebyshev basis. */
  stages,
  /** Only in the paper's argmax, where a second sign finds the class that won every comparison. */
  scoreStages: stages.optional(),
  /** One virtual sample that has the draws' mean logits, or the draws themselves in ciphertexts of their own. */
  preselection: z.enum(['virtual', 'drawn']),
  /** Squaring the mask squares a loser's error, for vote counts too large to bear it. */
  squareMask: z.boolean(),
  /** Just under 1, so that a winner's mask cannot inflate its votes. */
  maskGain: z.number().positive(),
})

/** How a hidden layer's units are scaled for the encryption's fixed-point arithmetic. */
export const conditioningSchema = z.object({
  gains: z.array(z.number().positive()),
  /** The leading coefficient moves into the next layer's weights, which saves a level. */
  monic: z.boolean(),
})

/**
 * What a verdict against the preselected class's rivals needs beyond its `Comparison`, whose `stages` and `gain` are
 * the votes'.
 */
export interface Rivalry {
  /** A difference d of mean logits enters preselection's first stage as d · pairGain − pairShift. */
  readonly pairGain: number
  readonly pairShift: number
  readonly pairStages: readonly Series[]
  /** The threshold on a class's losses in preselection. The mask is its square. */
  readonly mask: Threshold
  /** The threshold on the preselected class's losses in one sample. */
  readonly vote: Threshold
}

/** For a model that reveals only its class. A difference d of logits enters the first stage as d · gain − shift. */
export interface Argmax {
  readonly gain: number
  readonly shift: number
  readonly stages: readonly Series[]
  /** The threshold on a class's losses. */
  readonly threshold: Threshold
}

export type Comparison = z.infer<typeof comparisonSchema> & { readonly rivalry?: Rivalry }
export type Conditioning = z.infer<typeof conditioningSchema>

/** What a fixed set of keys allows. Where a tensor would pass a level, the client refreshes it. */
export interface RefreshLimits {
  /** The most primes of any ciphertext. */
  readonly mostPrimes: number
  /**
   * The most primes at which slots are rotated. Those keys add so little noise that they serve values at the base
   * scale.
   */
  readonly rotationPrimes: number
  /** The rotations to the left that have a key at `rotationPrimes`, rising. */
  readonly steps: readonly number[]
  /**
   * An answer to a refresh is cut to its period if it has at most `mostPrimes`, but never to less than `leastPeriod`.
   */
  readonly periodicTrace: { readonly mostPrimes: number; readonly leastPeriod: number }
}

export interface PassConfig {
  readonly parameters: CkksParameters
  readonly packing: Packing
  /** Inputs side by side in each ciphertext. The passes see the slots of one. */
  readonly rows?: number
  /** The period whose subring the client sends. */
  readonly uploadPeriod: number
  /** One for each activation that is a low polynomial. */
  readonly hidden: readonly Conditioning[]
  /** Absent when the model reveals its scores. */
  readonly smoothing?: { readonly certificate: CertificateSettings; readonly comparison: Comparison }
  readonly argmax?: Argmax
  /** Scores are computed this many times as large, and read at a scale that much finer. */
  readonly resultGain?: number
  /** A score this large means that a value has overflowed, or left its polynomial's range. */
  readonly scoreLimit?: number
  readonly family: LayoutFamily
  /** Slots for each sample. */
  readonly stride: number
  /** The baby steps of windows. Tiles choose their own for each linear map. */
  readonly babySteps: number
  /** Absent where nothing is refreshed. */
  readonly refresh?: RefreshLimits
  readonly resultPrimes: number
}

/** The rotations that have a key, in the slots of one row. There are none where the keys are still to be chosen. */
export function keyedStepsOf({ refresh, rows = 1 }: Pick<PassConfig, 'refresh' | 'rows'>): number[] {
  return (refresh?.steps ?? []).map((step) => step / rows).filter(Number.isInteger)
}
