export function nextPowerOfTwo(value: number): number {
  return 2 ** Math.ceil(Math.log2(value))
}

export function tabulate(length: number, at: (index: number) => number): Float64Array {
  const values = new Float64Array(length)
  for (let index = 0; index < length; index++) values[index] = at(index)
  return values
}

export function sum(values: Iterable<number>): number {
  let total = 0
  for (const value of values) total += value
  return total
}

export function largest(values: Iterable<number>): number {
  let most = Number.NEGATIVE_INFINITY
  for (const value of values) most = Math.max(most, value)
  return most
}

/** The standard deviation. */
export function deviationOf(values: readonly number[]): number {
  const centre = sum(values) / values.length
  return Math.sqrt(sum(values.map((value) => (value - centre) ** 2)) / values.length)
}

export function added(left: Float64Array, right: Float64Array): Float64Array {
  const total = new Float64Array(left.length)
  for (let index = 0; index < total.length; index++) total[index] = left[index] + right[index]
  return total
}

export function multiplied(left: Float64Array, right: Float64Array): Float64Array {
  const product = new Float64Array(left.length)
  for (let index = 0; index < product.length; index++) product[index] = left[index] * right[index]
  return product
}

export function mean(vectors: readonly Float64Array[]): Float64Array {
  const totals = new Float64Array(vectors[0].length)
  for (const vector of vectors)
    for (let index = 0; index < totals.length; index++) totals[index] += vector[index]
  return totals.map((total) => total / vectors.length)
}

/** Cuts `total` into runs of `size`, and returns their lengths. The last may be shorter. */
export function runLengths(total: number, size: number): number[] {
  return Array.from({ length: Math.ceil(total / size) }, (_, run) => Math.min(size, total - run * size))
}

export function leastBy<T>(items: readonly T[], cost: (item: T) => number): T {
  const costs = items.map(cost)
  return items[costs.indexOf(Math.min(...costs))]
}

/** Picks at most ⌈most⌉ items, evenly spread, since data may come sorted by class. */
export function spaced<Item>(items: readonly Item[], most: number): Item[] {
  const count = Math.min(items.length, Math.ceil(most))
  return Array.from({ length: count }, (_, index) => items[Math.floor((index * items.length) / count)])
}
