// An app ships its `encoder.veil`, and its digest is in the model. So a stored one must keep giving the same values, and
// the compiler must keep writing the same bytes. encoders/ is never edited.

import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { Encoder } from '../../common/encoder/encoder.js'
import { packagePath } from '../../common/paths.js'
import { buildEncoder, cutModel } from '../../compiler/encoder/build.js'
import * as tiny from '../support/encoders.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const stored = (name) => readFileSync(packagePath('test/compatibility/encoders', `format-1-${name}.veil`))

test.each([
  ['text', 'Where is my card', tiny.embeddingOf('where', 'is', 'my', 'card')],
  [
    'image',
    tiny.photograph(41, 29),
    [0.17134, 0.22034, 0.09422, 0.06787, 0.12692, 0.08069, 0.13901, 0.09961],
  ],
])('an encoder of %s in format 1 gives its values', async (name, input, expected) => {
  const encoder = await Encoder.open(stored(name))
  const { values } = await encoder.encode(input).finally(() => encoder.close())
  expect([...values]).toEqual(expected.map((value) => expect.closeTo(value, 4)))
})

test('the same networks and options give the same files', async () => {
  const tokenizer = write('tokenizer.json', tiny.tokenizerJson())
  const options = { tokenizer, maxTokens: 8, pooling: 'mean', normalize: true }
  const text = await buildEncoder(write('text.onnx', tiny.textEncoder()), options)
  const preparation = { resize: [18], crop: [16], interpolation: 'bicubic', mean: [0.5], std: [0.25] }
  const { encoder: image } = await cutModel(
    write('image.onnx', tiny.photographModel()),
    tiny.FEATURES,
    preparation,
  )
  expect([text, image].map(({ bytes }) => Buffer.from(bytes))).toEqual([stored('text'), stored('image')])
})

test('a newer format, and a file that is cut short, are refused by name', async () => {
  const newer = stored('text')
  newer.write('2', newer.indexOf('"formatVersion":1') + '"formatVersion":'.length)
  await expect(Encoder.open(newer)).rejects.toThrow(/newer/)
  await expect(Encoder.open(stored('text').subarray(0, 300))).rejects.toThrow(/cut short/)
})
