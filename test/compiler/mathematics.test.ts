import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { drawNoise } from '../../common/models/noise.js'
import { certifiedRadius, leastSamples, probabilityAtLeast, votesNeeded } from '../../common/statistics.js'
import { designSign } from '../../compiler/circuits/sign.js'
import { applyThreshold, designThreshold } from '../../compiler/circuits/threshold.js'
import {
  divideSeries,
  evaluateComposite,
  evaluateSeries,
  seriesOfPowers,
} from '../../compiler/math/chebyshev.js'
import { minimaxSign } from '../../compiler/math/remez.js'
import { denseMatrix, multiplyVector } from '../../engine/math/matrix.js'
import { secureRandom, seededRandom } from '../../engine/math/random.js'
import { sum, tabulate } from '../../engine/math/vectors.js'
import { seededDraws } from '../../engine/smoothing.js'

const between = (min, max) => fc.integer({ min: 0, max: 1e6 }).map((step) => min + ((max - min) * step) / 1e6)

test('a dense product is the sum of its terms, in blocks of rows or not, and after a wider one', () => {
  const size = fc.integer({ min: 1, max: 70 })
  fc.assert(
    fc.property(size, size, size, (rows, columns, given) => {
      const weights = tabulate(rows * columns, (at) => (at % 13) - 6)
      const vector = tabulate(Math.min(given, columns), (at) => (at % 7) + 1)
      const expected = tabulate(rows, (row) => sum(vector.map((x, at) => x * weights[row * columns + at])))
      expect(multiplyVector(denseMatrix(columns, weights), vector)).toEqual(expected)
    }),
  )
})

describe('statistics', () => {
  test.each([
    [128, 0.76, 112],
    [128, 0.635, 99],
    [64, 0.76, 59],
    [1024, 0.719, 781],
  ])('%i samples at τ %f need %i votes', (samples, tau, votes) => {
    expect(votesNeeded(samples, tau, 0.001)).toBe(votes)
  })

  test('each guarantee has its radius', () => {
    expect(certifiedRadius({ guarantee: 'l2', sigma: 0.5 }, 0.76)).toBeCloseTo(0.353151, 6)
    expect(certifiedRadius({ guarantee: 'l1', halfWidth: 2 }, 0.635)).toBeCloseTo(0.54, 9)
    expect(certifiedRadius({ guarantee: 'fairness', sigma: [3, 0] }, 0.719)).toBeCloseTo(0.579873, 6)
  })

  test('k is the first count whose confidence bound reaches τ', () => {
    fc.assert(
      fc.property(
        fc.integer({ min: 0, max: 3000 }),
        between(0.51, 0.95),
        between(1e-5, 0.1),
        (extra, tau, alpha) => {
          const least = leastSamples(tau, alpha)
          const k = votesNeeded(least + extra, tau, alpha)
          expect(probabilityAtLeast(k, least + extra, alpha)).toBeGreaterThanOrEqual(tau - 1e-9)
          expect(probabilityAtLeast(k - 1, least + extra, alpha)).toBeLessThan(tau)
          expect(votesNeeded(least - 1, tau, alpha)).toBe(least)
        },
      ),
    )
  })
})

describe('noise', () => {
  const drawn = (...request) => Array.from(drawNoise(...request), (draw) => [...draw]).flat()
  const moment = (values, power) => sum(values.map((value) => value ** power)) / values.length

  test('Gaussian noise has the moments of a Gaussian', () => {
    const values = drawn({ guarantee: 'l2', sigma: 0.5 }, 7, 30_001, seededRandom('moments'))
    expect(moment(values, 1)).toBeCloseTo(0, 2)
    expect(moment(values, 2)).toBeCloseTo(0.25, 2)
    expect(moment(values, 4) / moment(values, 2) ** 2).toBeCloseTo(3, 1)
  })

  test('uniform noise fills its interval', () => {
    const values = drawn({ guarantee: 'l1', halfWidth: 2 }, 4, 50_000, seededRandom('moments'))
    expect(values.every((value) => Math.abs(value) < 2)).toBe(true)
    expect(moment(values, 2)).toBeCloseTo(4 / 3, 1)
    expect(moment(values, 1)).toBeCloseTo(0, 1)
  })

  test('each feature has its own σ, and one that must be equal gets no noise', () => {
    const values = drawn({ guarantee: 'fairness', sigma: [3, 0] }, 2, 50_000, seededRandom('moments'))
    const feature = (index) => values.filter((_, at) => at % 2 === index)
    expect(Math.sqrt(moment(feature(0), 2))).toBeCloseTo(3, 1)
    expect(moment(feature(1), 2)).toBe(0)
  })

  test("seeded draws repeat, and preselection does not share the voters'", () => {
    const draws = seededDraws(
      { noise: { guarantee: 'l2', sigma: 1 }, samples: 3, preselectSamples: 3 },
      2,
      'seed',
    )
    expect([...draws.voting]).toEqual([...draws.voting])
    expect([...draws.voting]).not.toEqual([...draws.preselection])
  })

  test('the secure source does not repeat', () => {
    expect(secureRandom(8)).not.toEqual(secureRandom(8))
  })
})

describe('polynomials', () => {
  const coefficients = fc.array(between(-2, 2), { minLength: 9, maxLength: 16 })

  test('a series has the values of the powers that it came from', () => {
    fc.assert(
      fc.property(coefficients, between(-1, 1), (powers, x) => {
        expect(evaluateSeries(seriesOfPowers(powers), x)).toBeCloseTo(
          sum(powers.map((c, k) => c * x ** k)),
          9,
        )
      }),
    )
  })

  test('quotient and remainder give the series back', () => {
    fc.assert(
      fc.property(coefficients, between(-1, 1), (series, x) => {
        const { quotient, remainder } = divideSeries(series, 8)
        const rebuilt =
          evaluateSeries(quotient, x) * Math.cos(8 * Math.acos(x)) + evaluateSeries(remainder, x)
        expect(rebuilt).toBeCloseTo(evaluateSeries(series, x), 9)
      }),
    )
  })

  test('a minimax sign reaches its error on both sides, and never passes it', () => {
    fc.assert(
      fc.property(fc.constantFrom(5, 9, 13), between(0.004, 0.6), (degree, low) => {
        const { series, error } = minimaxSign(degree, low)
        const errors = tabulate(4001, (step) => evaluateSeries(series, low + ((1 - low) * step) / 4000) - 1)
        expect(Math.max(...errors) / error).toBeCloseTo(1, 2)
        expect(Math.min(...errors) / error).toBeCloseTo(-1, 2)
      }),
      { numRuns: 25 },
    )
  })

  test.each([
    [[13, 5, 13, 5], 2e-4],
    [[125, 13, 5], 1e-4],
    [[13, 13, 5, 13], 1e-4],
    [[13, 13, 13, 13], 1e-4],
    [[13, 13, 13, 13, 5], 1e-4],
    [[13, 13, 13, 13, 13], 1e-4],
  ])(
    'the composite %j is a sign inside its edge, and blows up without turning from %f outside',
    (degrees, outside) => {
      const { stages, resolution, edge } = designSign(degrees, 5e-4)
      fc.assert(
        fc.property(between(0, 1), (share) => {
          const x = resolution * (edge / resolution) ** share
          expect(Math.abs(evaluateComposite(stages, x) - 1)).toBeLessThan(5.01e-4)
          const inTransition = evaluateComposite(stages, share * resolution)
          expect(inTransition >= 0 && inTransition < 1 + 5.01e-4).toBe(true)
          // NaN is an overflow, which is a blow-up too.
          expect(evaluateComposite(stages, edge * (1 + outside * 100 ** share)) < 1e6).toBe(false)
        }),
        { numRuns: 1000 },
      )
    },
  )

  test.each([
    [10, { folds: 1, degree: 15 }, 2e-3, 0.03],
    [10, { folds: 2, degree: 31 }, 1e-3, 1e-3],
    [100, { folds: 3, degree: 31 }, 1e-4, 1e-3],
  ])(
    'a threshold for %i classes is near 1 without losses, 0 from half of one, and never over 1',
    (most, shape, leak, droop) => {
      const threshold = designThreshold(shape, { least: -0.02, stop: 0.48, most, leak, droop })
      fc.assert(
        fc.property(between(0, 1), (share) => {
          const at = (from, to) => applyThreshold(threshold, from + share * (to - from))
          expect(at(-0.02, 0.02)).toBeGreaterThan(1 - 1.1 * droop)
          expect(at(-0.02, 0.48)).toBeLessThan(1 + 1e-6)
          expect(Math.max(Math.abs(at(0.48, 1)), Math.abs(at(1, most)))).toBeLessThan(1.05 * leak)
        }),
        { numRuns: 1000 },
      )
    },
  )
})
