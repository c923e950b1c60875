import { symlinkSync } from 'node:fs'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { openCalibration } from '../../cli/files/calibration.js'
import { readInputs } from '../../cli/files/inputs.js'
import { readExamples } from '../../cli/files/labelled.js'
import { collect, fileReading, model, npy, range } from '../support/files.js'
import { scratchFolder } from '../support/scratch.js'

const { path, write } = scratchFolder()
const { read, warnings } = fileReading(write)

function idx(shape: number[], values: number[]) {
  return Buffer.from([0, 0, 8, shape.length, ...shape.flatMap((size) => [0, 0, 0, size]), ...values])
}

describe('arrays', () => {
  test('every type, byte order, memory order and channel order gives the same inputs', async () => {
    const types = {
      f4: 'Float32',
      f8: 'Float64',
      i2: 'Int16',
      i4: 'Int32',
      u1: 'Uint8',
      u2: 'Uint16',
      i8: 'BigInt64',
    }
    const side = fc.constantFrom(2, 4, 5)
    const flags = fc.tuple(fc.boolean(), fc.boolean(), fc.boolean())
    const type = fc.constantFrom(...Object.keys(types))
    const property = fc.asyncProperty(
      fc.integer({ min: 1, max: 3 }),
      side,
      side,
      type,
      flags,
      async (count, height, width, code, [little, fortran, last]) => {
        const size = 3 * height * width
        const shape = last ? [count, height, width, 3] : [count, 3, height, width]
        const view = new DataView(new ArrayBuffer(count * size * Number(code[1])))
        for (const value of range(count * size)) {
          const [n, c, y, x] = [
            value / size,
            (value / (height * width)) % 3,
            (value / width) % height,
            value % width,
          ].map(Math.floor)
          const index = last ? [n, y, x, c] : [n, c, y, x]
          const offset = (fortran ? [3, 2, 1, 0] : [0, 1, 2, 3]).reduce(
            (sum, axis) => sum * shape[axis] + index[axis],
            0,
          )
          view[`set${types[code]}`](offset * Number(code[1]), code === 'i8' ? BigInt(value) : value, little)
        }
        const file = npy(`${little ? '<' : '>'}${code}`, shape, new Uint8Array(view.buffer), fortran)
        expect(await read(file, model([3, height, width]))).toEqual(
          range(count).map((n) => range(size).map((i) => n * size + i)),
        )
      },
    )
    await fc.assert(property, { numRuns: 80 })
  })

  test('bytes are pixels for an image model and numbers for a table model', async () => {
    const bytes = npy('|u1', [4], Buffer.from([0, 255, 0, 255]))
    expect(await read(bytes, model([1, 2, 2], 1))).toEqual([[0, 1, 0, 1]])
    expect(await read(bytes, model([4], 1000))).toEqual([[0, 255, 0, 255]])
  })

  test('bytes that are all 0 or 1 are a mask, unless white is given', async () => {
    const image = model([1, 2, 2], 1)
    for (const mask of [npy('|u1', [2, 2], Buffer.from([0, 1, 1, 0])), idx([1, 2, 2], [0, 1, 1, 0])]) {
      expect(await read(mask, image)).toEqual([[0, 1, 1, 0]])
      expect(await warnings(mask, image)).toEqual([expect.stringMatching(/1 is read as white/)])
      expect(await read(mask, image, { whiteLevel: 4 })).toEqual([[0, 0.25, 0.25, 0]])
    }
  })

  test('floats on the wrong scale for an image model get a word, either way', async () => {
    const stripes = (white) => npy('<f4', [8, 8], floats(...range(64).map((i) => (i % 2) * white)))
    expect(await warnings(stripes(1), model([8, 8], 1))).toEqual([])
    expect(await warnings(stripes(1), model([8, 8], 255))).toEqual([
      expect.stringMatching(/blank or nearly so/),
    ])
    expect(await read(stripes(255), model([8, 8], 1))).toEqual([
      expect.stringMatching(/outside.*--white-level 255/),
    ])
    expect(await read(stripes(255), model([8, 8], 1), { whiteLevel: 255 })).toEqual([
      range(64).map((i) => i % 2),
    ])
  })

  test('half precision', async () => {
    const halves = new Uint8Array(Uint16Array.of(0x3c00, 0x3400, 0x0001).buffer)
    expect(await read(npy('<f2', [3], halves), model([3]))).toEqual([[1, 0.25, 2 ** -24]])
  })

  const floats = (...values: number[]) => new Uint8Array(Float32Array.from(values).buffer)
  test.each([
    [/shape 5 × 7, and the model takes 2/, npy('<f4', [5, 7])],
    [/is NaN/, npy('<f4', [2], floats(0, Number.NaN))],
    [/outside the model's input range/, npy('<f4', [2], floats(0, 256))],
    [/cut short/, npy('<f4', [2], floats(0))],
    [/plain numbers/, npy('|O', [2])],
    [/no inputs/, npy('<f4', [0, 2])],
    [/8000000000 bytes, and the limit is 2147483648/, npy('<f4', [1e9, 2])],
    [/limit in Fortran order/, npy('<f4', [1e8, 2], undefined, true)],
    [/is empty/, Buffer.alloc(0)],
    [/cannot be read: unexpected end/, gzipSync(npy('<f4', [2], floats(0, 1))).subarray(0, 30)],
  ])('refuses with %s', async (message, file) => {
    expect(await read(file, model([2]))).toEqual([expect.stringMatching(message)])
  })

  test('a damaged file of any kind gives whole inputs or refusals, and never throws', async () => {
    const files = [
      npy('<f4', [2, 4], floats(...range(8))),
      idx([2, 2, 2], range(8)),
      gzipSync('a,b,c,d\n1,2,3,4'),
    ]
    const property = fc.asyncProperty(
      fc.constantFrom(...files),
      fc.nat(),
      fc.nat(255),
      async (file, at, byte) => {
        const entries = await read(Uint8Array.from(file).with(at % file.length, byte), model([1, 2, 2]))
        expect(entries.length).toBeGreaterThan(0)
        for (const entry of entries) if (typeof entry !== 'string') expect(entry).toHaveLength(4)
      },
    )
    await fc.assert(property, { numRuns: 80 })
  })
})

test('a folder is read in natural order, without clutter or loops, and past bad files', async () => {
  for (const name of ['10.csv', '2.csv', 'sub/1.csv', '.DS_Store', 'Thumbs.db', '~$a.xlsx'])
    write(`batch/${name}`, '1,2')
  write('batch/3.png', '')
  symlinkSync(path('batch'), path('batch/sub/loop'))
  const entries = await collect(readInputs([path('absent'), path('batch')], model([2])))
  expect(entries.map(({ name, error }) => [name.slice(path('').length), error?.message])).toEqual([
    ['/absent', 'It cannot be read: no such file or directory.'],
    ['/batch/2.csv:1', undefined],
    ['/batch/3.png', 'The file is empty.'],
    ['/batch/10.csv:1', undefined],
    ['/batch/sub/1.csv:1', undefined],
  ])
})

describe('datasets', () => {
  async function examples(file: string, shape: number[], labels = ['cat', 'dog'], limit?: number) {
    const all = await collect(readExamples(file, { input: model(shape), labels }, limit))
    return all.map(({ input, label }) => [label, input.at(-1)])
  }

  test('IDX, with its labels beside it, gzipped or not', async () => {
    const images = write('idx/t10k-images-idx3-ubyte.gz', gzipSync(idx([2, 2, 2], range(8))))
    await expect(examples(images, [1, 2, 2])).rejects.toThrow(/has no label/)
    write('idx/t10k-labels-idx1-ubyte.gz', gzipSync(idx([2], [1, 0])))
    expect(await examples(images, [4])).toEqual([
      [1, 3],
      [0, 7],
    ])
    await expect(examples(images, [1, 3, 3])).rejects.toThrow(
      /ubyte.gz: .*2 × 2, and the model takes 1 × 3 × 3/,
    )
    write('idx/t10k-labels-idx1-ubyte', idx([3], [1, 0, 1]))
    await expect(examples(images, [4])).rejects.toThrow(/3 labels for 2 images/)
  })

  test('a CIFAR batch', async () => {
    const batch = Buffer.from([1, ...Array(3072).fill(50), 0, ...Array(3072).fill(60)])
    for (const file of [write('batch.bin.gz', gzipSync(batch)), write('unnamed', batch)])
      expect(await examples(file, [3, 32, 32])).toEqual([
        [1, 50],
        [0, 60],
      ])
    await expect(examples(write('cut.bin', batch.subarray(0, -1)), [3072])).rejects.toThrow(/cut short/)
  })

  test('labels as names or numbers', async () => {
    const table = (...labels) =>
      write('labels.csv', `Label,x\n${labels.map((label) => `${label},5\n`).join('')}`)
    const classes = async (...args) => (await examples(...args)).map(([label]) => label)
    expect(await classes(table('dog', 'CAT', '1', '0.0'), [1])).toEqual([1, 0, 1, 0])
    expect(await classes(table('1', '2.0'), [1], ['1', '2'])).toEqual([0, 1])
    await expect(classes(table('0'), [1], ['1', '2'])).rejects.toThrow(/"0" is not one of/)
    for (const label of ['bird', '2', '0.5', ''])
      await expect(classes(table('cat', label), [1])).rejects.toThrow(/labels.csv:3: .*not one of/)
    expect(await classes(table('cat', 'bird'), [1], undefined, 1)).toEqual([0])
  })

  test('class folders take turns, and name the classes', async () => {
    for (const [name, value] of Object.entries({ 'dog/a': 1, 'cat/a': 2, 'cat/b': 3, 'cat/c': 4 }))
      write(`pets/${name}.csv`, `${value}`)
    write('pets/README.txt', 'Pets')
    expect(await examples(path('pets'), [1])).toEqual([
      [0, 2],
      [1, 1],
      [0, 3],
      [0, 4],
    ])
    const { classNames, samples } = await openCalibration(path('pets'), [1], {})
    expect(classNames).toEqual(['cat', 'dog'])
    expect(await collect(samples)).toHaveLength(4)
  })

  test('numbered class folders are ordered by value, and before names', async () => {
    for (const name of ['ant', '10', 'Zebra', '2']) write(`mixed/${name}/a.csv`, '1')
    expect((await openCalibration(path('mixed'), [1], {})).classNames).toEqual(['2', '10', 'Zebra', 'ant'])
  })
})
