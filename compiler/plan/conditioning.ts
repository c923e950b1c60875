// Scales each hidden unit so that neither its own rounding nor that of the next layer's weights dominates.

import { sum } from '../../engine/math/vectors.js'
import type { Conditioning } from '../passes/config.js'

/** The largest activation aimed for. Larger ones make the next weights small, and their rounding coarse. */
const ACTIVATION_SIZE = 64
/** Under this size, rescaling's noise is too large a share of a unit. */
const LEAST_UNIT_SIZE = 0.25
/** A unit's size when its leading coefficient stays where it is. */
const GENERAL_UNIT_SIZE = 2

export function conditioningFor(activation: readonly Float64Array[], magnitudes: Float64Array): Conditioning {
  const degree = activation.length - 1
  // A unit that was always 0 may take any gain.
  const sizes = [...magnitudes].map((magnitude) => magnitude || 1)
  const monicGains = sizes.map((size, unit) => {
    const largest = sum(activation.map((terms, power) => (power ? Math.abs(terms[unit]) * size ** power : 0)))
    if (largest === 0) return 1 / size
    return ((ACTIVATION_SIZE * Math.abs(activation[degree][unit])) / largest) ** (1 / degree)
  })
  const monic = monicGains.every((gain, unit) => gain * sizes[unit] >= LEAST_UNIT_SIZE)
  return { monic, gains: monic ? monicGains : sizes.map((size) => GENERAL_UNIT_SIZE / size) }
}
