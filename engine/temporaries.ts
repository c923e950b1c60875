import type { Ciphertext, Evaluator, Plaintext } from './evaluator.js'

/** Marks a value as temporary, and gives it back. */
export type Keep = <Value extends Ciphertext | Plaintext>(value: Value) => Value

/** Releases every value that `use` has marked, when it returns or throws. */
export function withTemporaries<Result>(evaluator: Evaluator, use: (keep: Keep) => Result): Result {
  const held: (Ciphertext | Plaintext)[] = []
  try {
    return use((value) => {
      held.push(value)
      return value
    })
  } finally {
    for (const value of held) evaluator.release(value)
  }
}
