import type { Ciphertext, EncryptedEvaluator, EvaluationKey } from '../evaluator.js'
import { withTemporaries } from '../temporaries.js'
import { checkKeys } from './checks.js'

/** A whole key switch: `switchKeys` and then `divide`. */
export function switchAndDivide(
  evaluator: EncryptedEvaluator,
  kind: 'rotation' | 'relinearization',
  ciphertext: Ciphertext,
  keys: readonly EvaluationKey[],
): Ciphertext[] {
  checkKeys(ciphertext, kind, keys)
  return withTemporaries(evaluator, (keep) =>
    evaluator.switchKeys(ciphertext, keys).map((switched) => evaluator.divide(keep(switched), false)),
  )
}
