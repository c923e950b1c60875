import fc from 'fast-check'
import { expect, test } from 'vitest'
import { loadAddon } from '../../engine/evaluators/native/addon.js'
import { nativeLoops } from '../../engine/evaluators/native/loops.js'
import { plainLoops } from '../../engine/evaluators/simulated/slots.js'
import { seededRandom } from '../../engine/math/random.js'

const SLOTS = 16
const native = await nativeLoops()

/** Small whole numbers, so that no sum rounds, in whatever order it is taken. */
const number = fc.integer({ min: -99, max: 99 })
const numbers = (length) =>
  fc.array(number, { minLength: length, maxLength: length }).map((each) => Float64Array.from(each))
const slots = fc.record({ parts: numbers(2 * SLOTS), factor: number, offset: number })
const noise = fc.record({ draws: numbers(2 * SLOTS), deviations: numbers(SLOTS), gain: number })

test.each([
  ['addParts', fc.tuple(slots, slots)],
  ['multiplySlots', fc.tuple(slots, slots)],
  ['moveWithNoise', fc.tuple(slots, fc.integer({ min: -SLOTS, max: 2 * SLOTS }), noise)],
])("the add-on's %s is that of `simulated`", (loop, operands) => {
  fc.assert(
    fc.property(operands, (given) => {
      const [fast, plain] = [native, plainLoops].map((loops) => {
        const target = new Float64Array(2 * SLOTS).fill(7)
        loops[loop](target, ...given)
        return target.map((part) => part + 0)
      })
      expect(fast).toEqual(plain)
    }),
  )
})

test("the add-on's sums of products are those of `simulated`, for any number of targets, terms and slots", () => {
  const periodBits = fc.array(fc.nat(9), { minLength: 1, maxLength: 8 })
  const shape = fc.tuple(
    fc.integer({ min: 2, max: 9 }),
    fc.integer({ min: 1, max: 70 }),
    periodBits,
    fc.boolean(),
  )
  const random = seededRandom('sums')
  const drawn = (length) => Float64Array.from(random(length), (word) => (word % 199) - 99)
  fc.assert(
    fc.property(shape, ([slotBits, count, bits, isBare]) => {
      const length = 2 * 2 ** slotBits
      const terms = Array.from({ length: count }, (_, term) => ({
        parts: drawn(length),
        ...(isBare ? { factor: 1, offset: 0 } : { factor: term - 3, offset: 2 }),
      }))
      const tables = bits.map((own) => drawn(count * 2 ** Math.min(own, bits[0], slotBits)))
      const [fast, plain] = [native, plainLoops].map((loops) => {
        const targets = tables.map(() => new Float64Array(length).fill(7))
        loops.sumProducts(targets, terms, tables)
        return targets.map((target) => target.join())
      })
      expect(fast).toEqual(plain)
    }),
  )
})

test("the add-on's four dots are the plain ones, for odd lengths too", () => {
  const operands = fc.nat(9).chain((length) => fc.tuple(numbers(4 * length), numbers(length)))
  fc.assert(
    fc.property(operands, (given) => {
      const [fast, plain] = [native, plainLoops].map((loops) => {
        const totals = new Float64Array(4).fill(7)
        loops.fourDots(totals, ...given)
        return totals
      })
      expect(fast).toEqual(plain)
    }),
  )
})

test("the add-on's block of dots has each pixel's inputs times each filter, whatever the sizes", async () => {
  const { blockDots } = await loadAddon()
  const places = fc.array(fc.nat(9), { minLength: 1, maxLength: 14 })
  const wholes = (length, seed) =>
    Float32Array.from({ length }, (_, at) => Math.round(9 * Math.sin(at * at + seed)))
  fc.assert(
    fc.property(places, places, fc.constantFrom(16, 48), fc.nat(99), (firsts, offsets, filters, seed) => {
      const [panels, vector] = [wholes(filters * offsets.length, seed), wholes(19, seed + 1)]
      const dots = new Float32Array(firsts.length * filters)
      blockDots(dots, panels, vector, Uint32Array.from(firsts), Uint32Array.from(offsets))
      for (const [at, dot] of dots.entries()) {
        const [first, lane] = [firsts[Math.floor(at / filters)], at % 16]
        const start = ((at % filters) - lane) * offsets.length + lane
        expect(dot + 0).toBe(
          offsets.reduce((sum, offset, k) => sum + vector[first + offset] * panels[start + 16 * k], 0),
        )
      }
    }),
  )
  const [panel, eight] = [new Float32Array(16), Uint32Array.of(8)]
  expect(() => blockDots(panel, panel, panel, eight, eight)).toThrow('differ in length')
})

test('arrays that a loop would read past are refused', () => {
  const of = (length) => ({ parts: new Float64Array(length), factor: 1, offset: 0 })
  const target = new Float64Array(8)
  const short = { draws: target, deviations: new Float64Array(2), gain: 1 }
  expect(() => native.addParts(target, of(8), of(4))).toThrow('differ in length')
  expect(() => native.moveWithNoise(target, of(8), 1, short)).toThrow('differ in length')
  expect(() => native.fourDots(new Float64Array(4), target, target)).toThrow('differ in length')
  expect(() => native.sumProducts([target], [of(8), of(8)], [new Float64Array()])).toThrow('period')
  expect(() => native.sumProducts([target], [of(8), of(4)], [target])).toThrow('differ in length')
  expect(() => native.multiplySlots(new Float64Array(6), of(6), of(6))).toThrow('power of two')
})
