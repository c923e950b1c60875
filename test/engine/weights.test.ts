// A program's weights: how they are read out of its matrices, and how much memory they may keep.

import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { openNativeEvaluator } from '../../engine/evaluators/native/index.js'
import { denseMatrix, forEachWeight, sparseMatrix } from '../../engine/math/matrix.js'
import { SlotMaker } from '../../engine/program/slots.js'
import { CacheShare, WeightCache } from '../../engine/program/weight-cache.js'
import { weightBytes } from '../../engine/program/weights.js'
import { largestError, wholeShape } from '../support/ckks.js'
import { seededRows, seededValues } from '../support/native.js'
import { parameters, SLOTS, serve, writtenPlan } from './written-plan.js'

describe('a diagonal', () => {
  const [slots, units] = [16, 6]
  const patterns = fc.oneof(
    fc.record({
      units: fc.constant(units),
      cycle: fc.constantFrom(6, 8),
      stride: fc.constantFrom(8, 12, 16),
      reach: fc.constant(8),
    }),
    fc.record({
      positions: fc
        .uniqueArray(fc.nat(15), { minLength: units, maxLength: units })
        .map((list) => Int32Array.from(list)),
      stride: fc.constantFrom(4, 8, 16),
      part: fc.nat(1),
    }),
  )
  const unitAt = (pattern, slot) => {
    const { stride, cycle, reach, positions, part } = pattern
    if (slot - (slot % stride) + stride > slots) return -1
    if (positions) return positions.indexOf(part * stride + (slot % stride))
    return slot % stride < reach && (slot % stride) % cycle < units ? (slot % stride) % cycle : -1
  }
  const shapes = [Int32Array.of(-1, 0, 2), Int32Array.of(0), Int32Array.of(-1, 1)]
  const stencil = fc.record({
    first: fc.integer({ min: 1, max: 3 }),
    offsets: fc.constantFrom(...shapes),
    gain: fc.integer({ min: 1, max: 3 }),
  })
  const matrices = fc
    .array(fc.option(stencil, { nil: undefined }), { minLength: units, maxLength: units })
    .map((rows) =>
      sparseMatrix(
        units,
        rows.map(
          (row, index) => row && { ...row, weights: seededValues(`row ${index}`, row.offsets.length) },
        ),
      ),
    )

  test('holds what the format says, in any layout', () => {
    const constants = fc.record({
      matrix: matrices,
      rows: patterns,
      columns: patterns,
      withinBlock: fc.boolean(),
    })
    fc.assert(
      fc.property(
        constants,
        fc.nat(15),
        fc.array(fc.nat(15), { minLength: 1, maxLength: 4 }),
        fc.constantFrom(1, 2),
        (constant, first, offsets, side) => {
          const weights = new Map()
          forEachWeight(constant.matrix, (row, column, weight) => weights.set(`${row} ${column}`, 2 * weight))
          const period = Math.max(
            ...[constant.rows, constant.columns].map(({ stride }) => (slots % stride ? slots : stride)),
          )
          const diagonals = new SlotMaker(slots, side).borrowConstants(
            { kind: 'diagonals', gain: 2, ...constant },
            first,
            offsets,
          )
          for (const [k, diagonal] of diagonals.entries()) {
            const expected = (place) => {
              const slot = (Math.floor(place / side) - first + slots) % period
              const source = (slot + first + offsets[k]) % slots
              if (constant.withinBlock && source >= period) return 0
              return weights.get(`${unitAt(constant.rows, slot)} ${unitAt(constant.columns, source)}`) ?? 0
            }
            const repeated = Array.from(
              { length: slots * side },
              (_, place) => diagonal[place % diagonal.length],
            )
            expect(largestError(repeated, expected)).toBe(0)
          }
        },
      ),
      { numRuns: 300 },
    )
  })

  test('is cut to the shortest period of its values', () => {
    const pattern = { units: 16, cycle: 16, stride: 16, reach: 16 }
    const matrix = denseMatrix(
      16,
      new Float64Array(256).map((_, at) => (at >> 4) % 2),
    )
    const constant = {
      kind: 'diagonals',
      matrix,
      rows: pattern,
      columns: pattern,
      gain: 1,
      withinBlock: false,
    }
    expect([...new SlotMaker(16).constant(constant, 0, 3)]).toEqual([0, 1])
  })
})

test.each([
  [2 ** 20, 3 * SLOTS],
  [2 ** 28, 'more'],
  [2 ** 50, 4 * 4 * SLOTS],
])('a compact plaintext at scale %d gives the same product as a transformed one', async (scale, bytes) => {
  const evaluator = await openNativeEvaluator(parameters, { threads: 2 })
  const fresh = evaluator.importFresh(seededRows('x', 2 * SLOTS, parameters.primes), wholeShape(parameters))
  const ciphertext = evaluator.dropTo(fresh, 4)
  const values = [seededValues('slots', SLOTS)]
  const [[compact], [transformed]] = [true, false].map((isCompact) =>
    evaluator.encodeAll(values, scale, 4, isCompact),
  )
  const product = (plaintext) =>
    evaluator.exportCiphertext(evaluator.multiplyPlainSum([ciphertext], [plaintext]))
  expect(product(compact)).toEqual(product(transformed))
  expect(transformed.bytes).toBe(4 * 4 * SLOTS)
  if (bytes === 'more') expect(compact.bytes).toBeGreaterThan(3 * SLOTS)
  else expect(compact.bytes).toBe(bytes)
  evaluator.close()
})

describe('plans that share a cache', () => {
  const planOf = (seed) => writtenPlan({ parts: 4, diagonals: 8, seed })
  const { transformed, compact } = weightBytes(planOf('size').program, parameters)

  test.each([
    ['transformed, with room to spare', 4 * transformed, transformed],
    ['compact, with less', 2 * transformed, compact],
    ['in part, when they do not fit', 0.6 * compact, compact / 2],
    ['not at all, with no room', 0, 0],
  ])('keep their weights %s', async (_, limit, kept) => {
    const [plan, cache] = [planOf('one'), new WeightCache(limit)]
    const { predict, predictor } = await serve(plan, { cache })
    for (let run = 0; run < 2; run++) {
      expect(largestError(predict().slots, plan.expected)).toBeLessThan(1e-4)
      expect(cache.bytes).toBeGreaterThanOrEqual(kept)
      // A few coefficients are wide.
      expect(cache.bytes).toBeLessThanOrEqual(1.1 * kept)
    }
    predictor.close()
    expect(cache.bytes).toBe(0)
  })

  test('stay under its limit when they are served in turn, on either evaluator', async () => {
    const cache = new WeightCache(2.5 * compact)
    const plans = ['a', 'b', 'c', 'd'].map(planOf)
    const served = await Promise.all(
      plans.map((plan, at) => serve(plan, { cache, evaluator: at === 3 ? 'reference' : 'native' })),
    )
    for (const at of [0, 1, 2, 3, 0, 1, 2]) {
      expect(largestError(served[at].predict().slots, plans[at].expected)).toBeLessThan(1e-4)
      expect(cache.bytes).toBeGreaterThan(0)
      expect(cache.bytes).toBeLessThanOrEqual(cache.limitBytes)
    }
  })
})

describe('eviction', () => {
  /** A program of this many weights, of one byte each. `read` says how many of them it had to encode. */
  function programIn(cache, count) {
    const live = new Set()
    const share = new CacheShare(cache, { release: (plaintext) => live.delete(plaintext) })
    const read = () => {
      let encoded = 0
      const encode = () => {
        const plaintext = { bytes: 1 }
        encoded++
        live.add(plaintext)
        return [plaintext]
      }
      for (let name = 0; name < count; name++)
        share.use(`${name}`, encode, ([plaintext]) => expect(live.has(plaintext)).toBe(true))
      expect(live.size).toBe(share.bytes)
      return encoded
    }
    const predict = () => {
      share.startRun()
      const encoded = read()
      share.endRun()
      return encoded
    }
    return { share, read, predict }
  }

  test('a program that is too large encodes only what does not fit', () => {
    const { predict } = programIn(new WeightCache(7), 10)
    expect([predict(), predict(), predict()]).toEqual([10, 3, 3])
  })

  test('the program that ran longest ago gives way, and only as far as it must', () => {
    const cache = new WeightCache(10)
    const [a, b, c] = [4, 4, 4].map((count) => programIn(cache, count))
    for (const { predict } of [a, b, a, c]) predict()
    expect([a, b, c].map(({ share }) => share.bytes)).toEqual([4, 2, 4])
  })

  test('two that run at once settle on equal shares', () => {
    const cache = new WeightCache(10)
    const programs = [20, 20].map((count) => programIn(cache, count))
    for (const { share } of programs) share.startRun()
    for (const { read } of programs) read()
    expect([...programs, ...programs].map(({ read }) => read())).toEqual([15, 15, 15, 15])
  })
})
