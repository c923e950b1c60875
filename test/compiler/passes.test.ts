// Each pass by itself.

import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { packInput } from '../../common/models/packing.js'
import { Assembler } from '../../compiler/circuits/assembler.js'
import { certify } from '../../compiler/circuits/phoenix.js'
import { chainOf } from '../../compiler/graph/chain.js'
import { readersOf } from '../../compiler/graph/graph.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { printGraph } from '../../compiler/graph/print.js'
import { batchesOf } from '../../compiler/layout/samples.js'
import { leastStride } from '../../compiler/layout/window.js'
import { assignKeys } from '../../compiler/passes/assign-keys.js'
import { condition } from '../../compiler/passes/condition.js'
import { lower } from '../../compiler/passes/index.js'
import { depthOf, highestLevel, placeLevels } from '../../compiler/passes/place-levels.js'
import { routeOf, stepOf } from '../../compiler/passes/routes.js'
import { WINDOWS } from '../../compiler/plan/families.js'
import { CATALOGUE, LIGHT_LIMITS } from '../../compiler/plan/keys/catalogue.js'
import { PROFILES } from '../../compiler/plan/profiles.js'
import { seededRandom, uniforms } from '../../engine/math/random.js'
import { sum } from '../../engine/math/vectors.js'
import { MAX_OPEN_REFRESHES } from '../../engine/program/program.js'
import { certificateOf, randomNetwork } from '../support/networks.js'

const random = seededRandom('passes')
const width = fc.integer({ min: 2, max: 12 })
const shapes = fc.array(width, { minLength: 2, maxLength: 6 })

function conditioned(widths, degree = 2, monic = true) {
  const network = chainOf(randomNetwork(widths, widths.join(), degree))
  const hidden = widths
    .slice(1, -1)
    .map((units) => ({ monic, gains: [...uniforms(random, units)].map((u) => u + 0.5) }))
  const slotFeatures = Array.from({ length: widths[0] }, (_, feature) => feature)
  return { network, hidden, packing: { slotFeatures, offset: [-0.25], gain: [0.4], scale: 2 ** 36 } }
}

function comparisonOf(degrees, changes = {}) {
  const stages = degrees.map((degree) => new Array(degree + 1).fill(0.1))
  return {
    range: 1,
    gain: 1,
    shift: 0,
    stages,
    preselection: 'drawn',
    squareMask: false,
    maskGain: 1,
    ...changes,
  }
}

function certified(widths, comparison, settings = {}) {
  const { network, packing, hidden } = conditioned(widths)
  return certify(
    condition(network, { packing, hidden }),
    certificateOf({ votesNeeded: 59, ...settings }),
    comparison,
  )
}

test('condition: the graph gives the same logits from the packed input', () => {
  fc.assert(
    fc.property(shapes, fc.integer({ min: 2, max: 3 }), fc.boolean(), (widths, degree, monic) => {
      const { network, packing, hidden } = conditioned(widths, degree, monic)
      const input = uniforms(random, widths[0])
      const folded = new PlainNetwork(condition(network, { packing, hidden })).logits(
        packInput(packing, input),
      )
      for (const [index, logit] of new PlainNetwork(network).logits(input).entries()) {
        expect(Math.abs(folded[index] - logit)).toBeLessThan(1e-9 * (1 + Math.abs(logit)))
      }
    }),
  )
})

test('certify: the five steps, around one hidden layer', () => {
  const graph = certified([784, 32, 10], comparisonOf([13, 5], { preselection: 'virtual' }))
  expect(printGraph(graph).split('\n')).toEqual([
    '%0 = input : [784]',
    '%1 = linear %0 : [32]',
    '%2 = noise : [mean + 64 voting, 32]',
    '%3 = add %1, %2 : [mean + 64 voting, 32]',
    '%4 = monic polynomial of degree 2 %3 : [mean + 64 voting, 32]',
    '%5 = linear %4 : [mean + 64 voting, 90]',
    '%6 = variance : [mean + 64 voting, 90]',
    '%7 = add %5, %6 : [mean + 64 voting, 90]',
    '%8 = chebyshev of degree 13 %7 : [mean + 64 voting, 90]',
    '%9 = chebyshev of degree 5 %8 : [mean + 64 voting, 90]',
    '%10 = shift by 0.5 %9 : [mean + 64 voting, 90]',
    '%11 = mask %10 : [10]',
    '%12 = winner %10 : [mean + 64 voting, 10]',
    '%13 = count %12 : [10]',
    '%14 = shift by -58 %13 : [10]',
    '%15 = product %11, %14 : [10]',
  ])
  expect(leastStride(graph)).toBe(90 + 31)
})

test('lay out: every sample has one block, in the fewest ciphertexts', () => {
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 300 }),
      fc.boolean(),
      fc.integer({ min: 1, max: 512 }),
      (count, afterMean, stride) => {
        const capacity = Math.floor(512 / stride)
        const batches = batchesOf({ count, afterMean }, { slots: 512, stride })
        expect(batches).toHaveLength(Math.ceil((count + Number(afterMean)) / capacity))
        let next = 0
        for (const batch of batches) {
          expect(batch.first).toBe(next)
          expect(batch.count + Number(batch.afterMean)).toBeLessThanOrEqual(capacity)
          next += batch.count
        }
        expect(next).toBe(count)
      },
    ),
  )
})

describe('place levels', () => {
  const degrees = fc.array(fc.constantFrom(5, 13), { minLength: 1, maxLength: 5 })

  test('any depth fits in ten primes, and each reader gets what it spends', () => {
    fc.assert(
      fc.property(
        shapes,
        degrees,
        fc.boolean(),
        fc.constantFrom(1, 2),
        (widths, stages, squareMask, resultPrimes) => {
          const graph = certified(widths, comparisonOf(stages, { squareMask }))
          const levels = placeLevels(graph, resultPrimes, LIGHT_LIMITS)
          expect(highestLevel(levels)).toBeLessThanOrEqual(10)
          for (const [node, readers] of readersOf(graph)) {
            const { primes, refreshTo = primes } = levels.get(node)
            if (node.kind === 'linear') expect(primes).toBeLessThan(LIGHT_LIMITS.rotationPrimes)
            for (const reader of readers)
              expect(refreshTo).toBeGreaterThanOrEqual(levels.get(reader).primes + depthOf(reader))
          }
        },
      ),
    )
  })

  test('a refresh follows each inner linear map, and nothing is refreshed without limits', () => {
    const { network, ...config } = conditioned([784, 32, 16, 10])
    const graph = condition(network, config)
    const refreshesUnder = (limits) =>
      [...placeLevels(graph, 2, limits).values()].flatMap(({ refreshTo }) => refreshTo ?? [])
    expect(refreshesUnder(LIGHT_LIMITS)).toEqual([4, 4])
    expect(refreshesUnder(undefined)).toEqual([])
  })
})

test('interleave: the server waits only when it has sent all that it may', () => {
  const { network, packing, hidden } = conditioned([4, 8, 10])
  const smoothing = {
    certificate: certificateOf({ samples: 1000, votesNeeded: 900 }),
    comparison: comparisonOf([13, 13, 13]),
  }
  const settings = {
    family: WINDOWS,
    uploadPeriod: 1024,
    stride: 128,
    babySteps: 4,
    refresh: LIGHT_LIMITS,
    resultPrimes: 1,
  }
  const { circuit } = lower(network, {
    parameters: PROFILES.light.parameters(),
    packing,
    hidden,
    smoothing,
    ...settings,
  })
  const traffic = circuit.operations.filter(({ op }) => op === 'send' || op === 'receive')
  const open = traffic.map((_, end) =>
    sum(traffic.slice(0, end + 1).map(({ op }) => (op === 'send' ? 1 : -1))),
  )
  // They travel in pairs.
  expect([Math.max(...open), open.at(-1)]).toEqual([MAX_OPEN_REFRESHES / 2, 0])
})

describe('keys', () => {
  const parameters = PROFILES.light.parameters()
  const keys = CATALOGUE

  test("all of light's take at most 10 MB", () => {
    expect(keySetBytes(parameters, keys)).toBeLessThanOrEqual(10e6)
  })

  test('any rotations of one value get key switches that add up to their steps', () => {
    const steps = fc.oneof(fc.integer({ min: 1, max: 8191 }), fc.integer({ min: 7800, max: 8191 }))
    fc.assert(
      fc.property(fc.uniqueArray(steps, { minLength: 2, maxLength: 9 }), (wanted) => {
        const math = new Assembler(parameters)
        const input = math.input(3, 2 ** 30, 8192)
        const rotated = wanted.map((step) => math.rotate(input, step))
        const { instructions, results } = assignKeys(math.finish(rotated, undefined), keys, parameters)
        const stepAt = (position) => {
          if (position === 0) return 0
          const { operands, key } = instructions[position]
          expect(operands[0]).toBeLessThan(position)
          return (stepAt(operands[0]) + stepOf(keys[key])) % 8192
        }
        expect(results.map(stepAt)).toEqual(wanted)
      }),
    )
  })

  test('baby steps start from the operand where a key allows, so that they are hoisted', () => {
    const legs = routeOf({ kind: 'rotation', primes: 3, steps: [1, 2, 3, 8] }, keys, 8192)
    expect(legs.map(({ from, key }) => [from, stepOf(key)])).toEqual([
      [0, 1],
      [0, 2],
      [0, 8],
      [1, 2],
    ])
  })

  test.each([
    [-15, 6],
    [-56, 3],
    [-128, 1],
    [-255, 3],
  ])('a rotation by %i takes %i key switches', (step, switches) => {
    const legs = routeOf({ kind: 'rotation', primes: 3, steps: [8192 + step] }, keys, 8192)
    expect(legs.reduce((total, { times }) => total + times, 0)).toBe(switches)
  })

  test('a key below the level does not serve', () => {
    expect(routeOf({ kind: 'rotation', primes: 4, steps: [1] }, keys, 8192)).toBeUndefined()
    expect(routeOf({ kind: 'relinearization', primes: 11, steps: [] }, keys, 8192)).toBeUndefined()
  })
})
