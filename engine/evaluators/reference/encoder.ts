import { interpolate } from '../../../common/ckks/encoder.js'
import { raised } from '../../../common/ckks/modular.js'
import type { CoefficientRow, Ntt } from './ntt.js'

/** Encodes one period of slots, already scaled. Fills `target` with a row in NTT form for each transform's prime. */
export function encodePeriod(period: Float64Array, transforms: readonly Ntt[], target: Uint32Array): void {
  const ringDegree = target.length / transforms.length
  const coefficients = interpolate(period).map(Math.round)
  const gapBits = Math.log2(ringDegree / coefficients.length) | 0
  const row: CoefficientRow = new Uint32Array(coefficients.length)
  for (const [index, transform] of transforms.entries()) {
    const { prime } = transform
    for (let term = 0; term < row.length; term++) row[term] = raised(coefficients[term] % prime, prime)
    const transformed = transform.forward(row)
    for (let place = 0; place < ringDegree; place++)
      target[index * ringDegree + place] = transformed[place >> gapBits]
  }
}
