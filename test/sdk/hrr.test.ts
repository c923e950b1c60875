import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { fromFloat16, toFloat16 } from '../../common/csps/float16.js'
import { Binder } from '../../sdk/csps/binding.js'
import { PlaneTransform } from '../../sdk/csps/fourier/plane.js'
import { bind, freshSecret, inverse, project, unbind } from '../../sdk/csps/hrr.js'
import { largestGap, magnitudes, naiveSpectrum } from '../support/csps.js'
import { scattered } from '../support/onnx.js'

const sizeOf = ([channels, height, width]) => channels * height * width
const tensor = (shape, seed) => scattered(sizeOf(shape), seed)
const ones = (shape) => Array(sizeOf(shape)).fill(1)
const decode = (bytes) => fromFloat16(bytes, new Float32Array(bytes.length / 2))

const side = fc.integer({ min: 1, max: 12 })
const shapes = fc.tuple(fc.integer({ min: 1, max: 3 }), side, side)
function forTensors(check) {
  const property = fc.property(shapes, fc.nat(1000), (shape, seed) => {
    check(shape, ...[0, 1, 2].map((offset) => tensor(shape, seed + offset)))
  })
  fc.assert(property, { numRuns: 40 })
}

describe('the transform', () => {
  function expectDefinition(height, width) {
    const shape = [1, height, width]
    const [plane, values] = [new PlaneTransform(height, width), tensor(shape, width)]
    const spectrum = new Float64Array(plane.spectrumLength)
    plane.forward(values, spectrum)
    const half = naiveSpectrum(values, shape).filter((_, bin) => bin % width <= width / 2)
    expect(largestGap(spectrum, half.flat()), `${shape}`).toBeLessThan(1e-9)
    const back = new Float64Array(values.length)
    plane.inverse(spectrum, back)
    expect(largestGap(back, values), `${shape}`).toBeLessThan(1e-12)
  }

  test('matches its definition for every length up to 100, along both axes', () => {
    for (let length = 1; length <= 100; length++) {
      expectDefinition(1 + (length % 2), length)
      expectDefinition(length, 1)
    }
  })

  test.each([
    [28, 28],
    [5, 84],
    [2, 408],
    [257, 3],
  ])('matches its definition at %i × %i', expectDefinition)
})

describe('the algebra', () => {
  test('binding multiplies spectra, channel by channel', () =>
    forTensors((shape, x, s) => {
      const right = naiveSpectrum(s, shape)
      const product = naiveSpectrum(x, shape).flatMap(([a, b], bin) => {
        const [c, d] = right[bin]
        return [a * c - b * d, a * d + b * c]
      })
      expect(largestGap(naiveSpectrum(bind(x, s, shape), shape).flat(), product)).toBeLessThan(1e-9)
    }))

  test('binding commutes, associates and distributes', () =>
    forTensors((shape, x, y, z) => {
      const times = (a, b) => bind(a, b, shape)
      const plus = (a, b) => Array.from(a, (value, i) => value + b[i])
      expect(largestGap(times(x, y), times(y, x))).toBeLessThan(1e-10)
      expect(largestGap(times(times(x, y), z), times(x, times(y, z)))).toBeLessThan(1e-10)
      expect(largestGap(times(x, plus(y, z)), plus(times(x, y), times(x, z)))).toBeLessThan(1e-10)
    }))

  test('an inverse undoes its secret, projected or not', () =>
    forTensors((shape, x, s) => {
      const identity = ones(shape).map((_, i) => Number(i % (shape[1] * shape[2]) === 0))
      expect(largestGap(bind(s, inverse(s, shape), shape), identity)).toBeLessThan(1e-9)
      expect(largestGap(unbind(bind(x, s, shape), s, shape), x)).toBeLessThan(1e-9)
    }))

  test('projection keeps phases, gives magnitude 1, and is idempotent', () =>
    forTensors((shape, x) => {
      const phases = naiveSpectrum(x, shape).flatMap((bin) => bin.map((part) => part / Math.hypot(...bin)))
      const projected = project(x, shape)
      expect(largestGap(naiveSpectrum(projected, shape).flat(), phases)).toBeLessThan(1e-9)
      expect(largestGap(project(projected, shape), projected)).toBeLessThan(1e-12)
    }))

  test.each([0, 0.7])('a flat image of %d projects to magnitude 1, and has no inverse', (level) => {
    const shape = [1, 14, 28]
    const flat = ones(shape).fill(level)
    expect(largestGap(magnitudes(project(flat, shape), shape), ones(shape))).toBeLessThan(1e-10)
    expect(() => inverse(flat, shape)).toThrow(/no inverse/)
  })

  test.each([
    [() => bind([1, 2], [1, 2, 3], [1, 1, 3]), /has 2 values, and 1 × 1 × 3 takes 3/],
    [() => project([1, Number.NaN], [1, 1, 2]), /NaN/],
    [() => freshSecret([28, 28]), /channels, height, width/],
    [() => freshSecret([1, 0, 3]), /at least 1/],
    [() => freshSecret([1, 1e5, 1e5]), /the limit is/],
  ])('refuses bad input %#', (call, message) => expect(call).toThrow(message))
})

describe('secrets', () => {
  test.each([
    [4, 6],
    [3, 5],
    [4, 3],
  ])('at %i × %i their phases are uniform and independent, but for the symmetry', (height, width) => {
    const [draws, area] = [2000, height * width]
    const shape = [draws, height, width]
    const angles = naiveSpectrum(freshSecret(shape), shape).map(([re, im]) => Math.atan2(im, re))
    // The length of the mean of exp(i · angle): 1 for a constant, and about 0.02, with a deviation of 0.02, otherwise.
    function bias(angleOf) {
      let [re, im] = [0, 0]
      for (let at = 0; at < angles.length; at += area) {
        re += Math.cos(angleOf(at))
        im += Math.sin(angleOf(at))
      }
      return Math.hypot(re, im) / draws
    }
    for (let bin = 0; bin < area; bin++) {
      const mirror = ((height - Math.floor(bin / width)) % height) * width + ((width - (bin % width)) % width)
      for (const turns of bin === mirror ? [1] : [1, 2, 4, 8]) {
        expect(bias((at) => turns * angles[at + bin])).toBeLessThan(0.13)
      }
      for (let other = 0; other < bin; other++) {
        expect(bias((at) => angles[at + bin] - angles[at + other])).toBeLessThan(0.13)
      }
    }
  })

  test('their spectra have magnitude 1 at any size', () =>
    forTensors((shape) => {
      expect(largestGap(magnitudes(freshSecret(shape), shape), ones(shape))).toBeLessThan(1e-10)
    }))

  test('no two channels or draws agree', () => {
    const shape = [3, 6, 7]
    const secrets = Array.from({ length: 20 }, () => freshSecret(shape))
    expect(new Set(secrets.flatMap((secret) => [...secret])).size).toBe(20 * sizeOf(shape))
  })
})

describe('bindings', () => {
  const shape = [2, 7, 12]
  const area = 7 * 12
  const images = {
    busy: tensor(shape, 1).map(Math.abs),
    flat: new Float32Array(2 * area).fill(0.5),
    blank: new Float32Array(2 * area),
  }
  const binderOf = (binding, outputShape = shape) => new Binder({ binding, input: { shape }, outputShape })

  describe.each(Object.entries(images))('of a %s image', (_, image) => {
    test.each(['unit', 'phase'])(
      '%s recovers it from an echo, and leaves nothing in its buffers',
      (binding) => {
        const binder = binderOf(binding)
        const { tensor: sent, key } = binder.conceal(image)
        const revealed = new Float32Array(image.length)
        binder.reveal(sent, key, revealed)
        expect(largestGap(revealed, image)).toBeLessThan(5e-3)
        for (const buffer of [binder.spectrum, binder.sent, ...binder.plane.buffers]) {
          expect(buffer.some(Boolean)).toBe(false)
        }
      },
    )

    test('unit shows the server its magnitudes, and phase shows the same ones for every image', () => {
      const seen = (binding) => magnitudes(decode(binderOf(binding).conceal(image).tensor), shape)
      expect(largestGap(seen('unit'), magnitudes(image, shape))).toBeLessThan(0.03)
      expect(largestGap(seen('phase'), ones(shape).fill(Math.sqrt(area)))).toBeLessThan(0.03)
    })
  })

  test.each(['unit', 'phase'])('%s draws a secret for each use and each channel', (binding) => {
    const twins = Float32Array.from(images.busy, (_, i) => images.busy[i % area])
    const binder = binderOf(binding)
    const channels = [0, 1, 2].flatMap(() => {
      const sent = decode(binder.conceal(twins).tensor)
      return [sent.subarray(0, area).join(), sent.subarray(area).join()]
    })
    expect(new Set(channels).size).toBe(6)
  })

  test('phase never reads the input into what it sends', () => {
    const { tensor: sent } = binderOf('phase').conceal(new Float32Array(2 * area).fill(Number.NaN))
    expect(largestGap(magnitudes(decode(sent), shape), ones(shape).fill(Math.sqrt(area)))).toBeLessThan(0.03)
  })

  test("phase turns the server's filters on the secret into the same filters on the image", () => {
    const filters = [0, 1, 2, 3, 4, 5].map((seed) => scattered(area, seed).map((value) => value / 10))
    const filtered = (values) =>
      Float32Array.from(
        filters.flatMap((filter, j) => {
          const start = area * Math.floor(j / 3)
          return [...bind(values.subarray(start, start + area), filter, [1, 7, 12])]
        }),
      )
    const binder = binderOf('phase', [6, 7, 12])
    const { tensor: sent, key } = binder.conceal(images.busy)
    const revealed = new Float32Array(6 * area)
    binder.reveal(toFloat16(filtered(decode(sent))), key, revealed)
    expect(largestGap(revealed, filtered(images.busy))).toBeLessThan(5e-3)
  })

  test('unit refuses an input that float16 cannot carry', () => {
    expect(() => binderOf('unit').conceal(images.flat.map(() => 1e5))).toThrow(/limit of 65504/)
  })
})
