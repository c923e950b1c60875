// The sparse algebra that fusing and scheduling rest on, against the same on every weight.

import fc from 'fast-check'
import { expect, test } from 'vitest'
import { node } from '../../compiler/graph/graph.js'
import { affineOf } from '../../compiler/graph/operators.js'
import { indices } from '../../compiler/graph/shape.js'
import { TileLayout } from '../../compiler/layout/tile.js'
import { addMatrices, compose, selection } from '../../compiler/math/stencils.js'
import { forEachWeight, multiplyCount, multiplyVector } from '../../engine/math/matrix.js'
import { scattered } from '../support/onnx.js'

function convolution(size, channels, filters, { taps = 3, stride = 1, before = 1, seed = 1 } = {}) {
  const outputs = Math.floor((size + 2 * before - taps) / stride) + 1
  const slide = { inputs: size, outputs, taps, stride, dilation: 1, before }
  const values = scattered(filters * channels * taps ** 2, seed).map((value) => (value > 0.8 ? 0 : value))
  const kernel = { shape: [filters, channels, taps, taps], values }
  const input = node({ kind: 'input', shape: [1, channels, size, size] })
  const shape = [1, filters, outputs, outputs]
  return affineOf(node({ kind: 'convolution', kernel, slides: [slide, slide], shape }, input)).matrices[0]
}

const settings = fc.record({
  taps: fc.integer({ min: 1, max: 3 }),
  stride: fc.integer({ min: 1, max: 2 }),
  before: fc.nat(2),
  seed: fc.nat(99),
})
const count = fc.integer({ min: 1, max: 3 })
const closeTo = (values) => Array.from(values, (value) => expect.closeTo(value, 9))

test('a product or a sum of matrices does what the two do', () => {
  const property = fc.property(
    count,
    count,
    settings,
    settings,
    fc.boolean(),
    (a, b, first, second, picks) => {
      const convolved = convolution(7, a, b, first)
      const { length } = convolved.rowGains
      const shuffle = selection(
        length,
        indices(length).map((row) => ((5 * row) % (length + 3)) - 1),
        Float64Array.from(scattered(length, 3)),
      )
      const inner = picks ? compose(shuffle, convolved) : convolved
      const outer = convolution(Math.sqrt(length / b), b, a, second)
      const x = scattered(49 * a, 7)
      const own = multiplyVector(convolved, x)
      const middle = picks ? multiplyVector(shuffle, own) : own
      expect([...multiplyVector(compose(outer, inner), x)]).toEqual(closeTo(multiplyVector(outer, middle)))
      expect([...multiplyVector(addMatrices(convolved, inner), x)]).toEqual(
        closeTo(own.map((value, row) => value + middle[row])),
      )
    },
  )
  fc.assert(property, { numRuns: 30 })
})

test('merged convolutions take no more room in a larger image', () => {
  const [small, large] = [16, 128].map((size) => compose(convolution(size, 4, 4), convolution(size, 3, 4)))
  expect(large.weights.length).toBe(small.weights.length)
  expect(multiplyCount(large)).toBeGreaterThan(500 * large.weights.length)
})

test('a schedule has exactly the diagonals on which a weight lies', () => {
  const stride = fc.constantFrom(16, 64, 256)
  const property = fc.property(count, count, settings, stride, stride, (a, b, how, rowSpan, columnSpan) => {
    const matrix = convolution(6, a, b, how)
    const to = indices(matrix.rowGains.length).map((row) => 2 * row)
    const from = indices(matrix.columnGains.length)
    const { schedule, cycle } = new TileLayout(to, rowSpan).productFrom(
      new TileLayout(from, columnSpan),
      matrix,
    )
    const expected = new Set()
    forEachWeight(matrix, (row, column) => {
      const parts = [to[row] / rowSpan, column / columnSpan].map(Math.floor)
      expected.add([...parts, (column - to[row]) & (cycle - 1)].join())
    })
    const found = schedule.flatMap((groups, part) =>
      groups.flatMap(({ first, source, offsets }) =>
        offsets.map((step) => [part, source, (first + step) % cycle].join()),
      ),
    )
    expect(found.sort()).toEqual([...expected].sort())
  })
  fc.assert(property, { numRuns: 30 })
})
