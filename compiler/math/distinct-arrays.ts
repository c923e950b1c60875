/** Arrays end to end, with each distinct one stored once. */
export class DistinctArrays<Values extends Int32Array | Float64Array> {
  private stored: Values
  private end = 0
  private readonly startsByHash = new Map<number, { start: number; length: number }[]>()

  constructor(private readonly Kind: new (length: number) => Values) {
    this.stored = new Kind(256)
  }

  get size(): number {
    return this.end
  }

  /** Adds a copy of the array unless an equal one is stored, and gives where that starts. */
  add(values: Values): number {
    const hash = hashOf(values)
    const alike = this.startsByHash.get(hash) ?? []
    const known = alike.find(({ start, length }) => length === values.length && this.holds(values, start))
    if (known) return known.start

    const start = this.end
    this.end += values.length
    if (this.end > this.stored.length) {
      const grown = new this.Kind(2 * this.end)
      grown.set(this.stored)
      this.stored = grown
    }
    this.stored.set(values, start)
    this.startsByHash.set(hash, [...alike, { start, length: values.length }])
    return start
  }

  values(): Values {
    return this.stored.slice(0, this.end) as Values
  }

  private holds(values: Values, start: number): boolean {
    let at = 0
    while (at < values.length && values[at] === this.stored[start + at]) at++
    return at === values.length
  }
}

function hashOf(values: Int32Array | Float64Array): number {
  const words = new Int32Array(values.buffer, values.byteOffset, values.byteLength / 4)
  let hash = 0
  for (let at = 0; at < words.length; at++) hash = Math.imul(hash ^ words[at], 0x01000193) ^ (hash >>> 15)
  return hash
}
