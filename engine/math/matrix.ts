export interface Matrix {
  readonly inputs: number
  readonly outputs: number
  /** Row-major: `weights[output * inputs + input]`. */
  readonly weights: Float64Array
}

export function multiplyVector(
  { inputs, outputs, weights }: Matrix,
  vector: ArrayLike<number>,
): Float64Array {
  const result = new Float64Array(outputs)
  for (let output = 0; output < outputs; output++) {
    // Four sums, so that each addition need not wait for the one before.
    let a = 0
    let b = 0
    let c = 0
    let d = 0
    let at = output * inputs
    let i = 0
    for (; i + 4 <= inputs; i += 4, at += 4) {
      a += weights[at] * vector[i]
      b += weights[at + 1] * vector[i + 1]
      c += weights[at + 2] * vector[i + 2]
      d += weights[at + 3] * vector[i + 3]
    }
    for (; i < inputs; i++, at++) a += weights[at] * vector[i]
    result[output] = a + b + c + d
  }
  return result
}
