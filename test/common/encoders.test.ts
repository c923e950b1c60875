// Preparing an encoder's inputs. Expected tokens are from Python's `tokenizers`, and expected pixels from torchvision.

import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { readInputs } from '../../cli/files/inputs.js'
import { rawReading } from '../../cli/files/raw.js'
import { preparePixels } from '../../common/encoder/photograph.js'
import { TextTokenizer } from '../../common/encoder/tokens.js'
import { batchesOf } from '../../sdk/phoenix/batches.js'
import { photograph, tokenizerJson, VOCABULARY } from '../support/encoders.js'
import { collect, npy, range } from '../support/files.js'
import { scratchFolder } from '../support/scratch.js'

describe('tokens', () => {
  const tokenizerOf = (changes?) => new TextTokenizer(Buffer.from(tokenizerJson(changes)))
  const bert = tokenizerOf()
  const tokenize = (text, maxTokens = 8, tokenizer = bert) =>
    tokenizer.tokenize(text, { maxTokens, padId: 0 })
  const spelt = ({ ids, length }) => Array.from(ids.slice(1, length - 1), (id) => VOCABULARY[id]).join(' ')

  test.each([
    ['', ''],
    ['  ', ''],
    ['Where is my CARD?', 'where is my card ?'],
    ['Où? Ça, cafés', 'ou ? ca , cafe ##s'],
    ['cafe\u0301', 'cafe'],
    ['ΟΔΟΣ', 'οδοσ'],
    ['我的卡 a𠮷b', '我 的 卡 a 𠮷 b'],
    ['😀 a😀', '😀 [UNK]'],
    ['a\u00adb\u200b\tb', '[UNK] b'],
    ['a [SEP] b', 'a [SEP] b'],
  ])('of %j', (text, expected) => {
    expect(spelt(tokenize(text))).toBe(expected)
    expect(tokenize(text).truncated).toBe(false)
  })

  test.each([
    ['Café crème?', 'café crème ?'],
    ['ΟΔΟΣ', 'οδοσ'],
    ['a\x85b', 'a b'],
  ])('of %j, split at words', (text, expected) => {
    const plain = tokenizerOf({ normalizer: { type: 'Lowercase' }, pre_tokenizer: { type: 'Whitespace' } })
    expect(spelt(tokenize(text, 8, plain))).toBe(expected)
  })

  test('are framed and padded', () => {
    expect([...tokenize('is', 5).ids]).toEqual([2, 5, 3, 0, 0])
  })

  test('of a cut text are the first of the whole text', () => {
    const piece = fc.constantFrom('card', 'cafés', 's', ' ', ',', '我', '😀', ' '.repeat(60), 's'.repeat(45))
    fc.assert(
      fc.property(
        fc.array(piece, { maxLength: 60, size: 'max' }),
        fc.integer({ min: 3, max: 12 }),
        (pieces, most) => {
          const [whole, cut] = [tokenize(pieces.join(''), 1024), tokenize(pieces.join(''), most)]
          expect(cut.ids.slice(0, cut.length - 1)).toEqual(
            whole.ids.slice(0, Math.min(whole.length, most) - 1),
          )
          expect(cut.truncated).toBe(whole.length > most)
        },
      ),
      { numRuns: 40 },
    )
  })

  test('are refused for a text past the limit', () => {
    expect(() => tokenize(' '.repeat(2 ** 20 + 1))).toThrow(/longer than 1048576 characters/)
  })
})

describe('pixels', () => {
  test.each([
    [37, 23, [4], 'bilinear', [117, 142, 123, 131, 127, 131, 125, 126, 128]],
    [23, 37, [6], 'bicubic', [130, 122, 126, 123, 123, 123, 127, 134, 124]],
    [50, 31, [5, 7], 'lanczos', [130, 128, 126, 123, 127, 128, 127, 129, 128]],
    [19, 11, [4], 'nearest', [157, 245, 55, 202, 34, 100, 6, 94, 160]],
    [2, 3, [5], 'bicubic', [2, 12, 22, 4, 14, 24, 8, 18, 28]],
    [2, 6, [], 'bilinear', [12, 34, 0, 27, 49, 0, 48, 70, 0]],
  ])('of %i × %i, resized to %j by %s and cropped', (width, height, resize, interpolation, green) => {
    const pixels = preparePixels(photograph(width, height), { shape: [3, 3, 3], resize, interpolation })
    expect(Array.from(pixels.slice(9, 18), (share) => Math.round(255 * share))).toEqual(green)
  })

  test('of one colour keep it, at any size and with any channels', () => {
    const side = fc.integer({ min: 1, max: 60 })
    fc.assert(
      fc.property(side, side, fc.integer({ min: 1, max: 4 }), (width, height, channels) => {
        const data = new Uint8ClampedArray(width * height * channels).fill(51)
        const pixels = preparePixels(
          { data, width, height },
          { shape: [3, 4, 4], resize: [5], interpolation: 'bicubic' },
        )
        expect(pixels).toEqual(new Float32Array(48).fill(0.2))
      }),
    )
  })
})

describe('files of texts', () => {
  const { write } = scratchFolder()
  async function read(content, flags = {}) {
    const { input, options } = rawReading({ kind: 'text', maxTokens: 8, padId: 0 }, flags)
    const entries = await collect(readInputs([write('texts', content)], input, options))
    return entries.map((entry) => entry.text ?? { error: entry.error.message })
  }

  test.each([
    [
      'quotes and line breaks',
      'id,Text\n1,"a, b"\n2,"two\nlines ""q"""\n3,\n4,NA\n',
      ['a, b', 'two\nlines "q"', '', 'NA'],
    ],
    ['one column', 'text\nWhere, is; it\n\n# one\n""\n007\n', ['Where, is; it', '# one', '', '007']],
    ['a title and tabs', 'Export\n\nlabel\tTEXT\na\t5" wide, no?\n', ['5" wide, no?']],
    ['a stray quote', 'id,text\n1,"open\n2,b\n3,"c"\n', ['″open', 'b', 'c']],
    ['JSON Lines', '{"text":"a"}\n{"text":""}\n', ['a', '']],
    ['a JSON list', '["a", "b, c"]', ['a', 'b, c']],
    ['another column', 'message,label\na,b\n', [{ error: expect.stringMatching(/no column "text"/) }]],
    [
      'numbers',
      npy('<f4', [2, 1], Buffer.alloc(8)),
      [{ error: 'It holds numbers, and the model takes text.' }],
    ],
  ])('with %s', async (_, content, expected) => {
    expect(await read(content)).toEqual(expected)
  })

  test('with a text on each line', async () => {
    expect(await read('Where is it?\nLost, sadly\n', { header: false })).toEqual([
      'Where is it?',
      'Lost, sadly',
    ])
  })
})

test.each([
  [true, [1, 1, 1]],
  [false, [3]],
])('a slow source that may be live (%s) gives batches of %j', async (mayBeLive, sizes) => {
  async function* slow() {
    for (const item of range(3)) yield await new Promise((resolve) => setTimeout(resolve, 150, item))
  }
  const batches = await collect(
    batchesOf(
      slow(),
      () => 4,
      async (item) => item,
      mayBeLive,
    ),
  )
  expect(batches.map(({ length }) => length)).toEqual(sizes)
})

test('a stream is encoded two inputs at a time, in whole batches however slow that is', async () => {
  let [waiting, most] = [0, 0]
  async function take(item) {
    most = Math.max(most, ++waiting)
    await new Promise((resolve) => setTimeout(resolve, 120))
    waiting--
    return item
  }
  async function* items() {
    yield* range(6)
  }
  const batches = await collect(batchesOf(items(), () => 4, take))
  expect(await Promise.all(batches.map((batch) => Promise.all(batch)))).toEqual([range(4), [4, 5]])
  expect(most).toBe(2)
})
