// The labels of a model with several outputs, in the forms that people save them in.

import { expect, test } from 'vitest'
import { readExamples } from '../../cli/files/labelled.js'
import { collect, model, npy, zip } from '../support/files.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const input = model([2])
const tagger = { input, labels: ['cat', 'Big Dog', 'bird'], multiLabel: true }
const classifier = { input, labels: tagger.labels }
const regression = { input, labels: [], result: { slots: [0, 1, 2] } }

const examplesOf = (content, description) => collect(readExamples(write('data.dat', content), description))
const labelsOf = async (...args) => (await examplesOf(...args)).map(({ label }) => label)
const doubles = (rows) =>
  npy('<f8', [rows.length, rows[0].length], Buffer.from(Float64Array.from(rows.flat()).buffer))
const npz = (...labels) => zip({ 'x.npy': doubles(labels.map(() => [1, 2])), 'y.npy': doubles(labels) })

test.each([
  ['a column for each tag', 'bird,a,big_dog,b,cat\n1,1,0,2,1\n0,1,0,2,0\nFALSE,1,TRUE,2,0.0\n'],
  ['columns with a prefix', 'a,b,label_cat,label_big_dog,label_bird\n1,2,1,0,1\n1,2,0,0,0\n1,2,0,1,0\n'],
  ['a list in one cell', 'a,b,label\n1,2,bird; cat\n1,2,\n1,2,big dog\n'],
  [
    'lists in JSON',
    JSON.stringify([['bird', 'cat'], [], ['Big Dog']].map((label) => ({ a: 1, b: 2, label }))),
  ],
  ['an .npz', npz([1, 0, 1], [0, 0, 0], [0, 1, 0])],
])('tags are read from %s', async (_, content) => {
  expect(await examplesOf(content, tagger)).toEqual(
    [[0, 2], [], [1]].map((label) => ({ input: Float32Array.of(1, 2), label })),
  )
})

test("a feature that has a tag's name stays a feature", async () => {
  const numbered = { input: { ...input, features: ['0', '1'] }, labels: ['0', '1'], multiLabel: true }
  expect(await labelsOf('0,1,label\n1,0,1\n', numbered)).toEqual([[1]])
})

test('several targets keep their digits, and one-hot labels are classes', async () => {
  const targets = [0.04, 123456789.25, -3]
  expect(await labelsOf(npz(targets), regression)).toEqual([targets])
  expect(await labelsOf(`label_0,label_1,label_2,a,b\n${targets},1,2\n`, regression)).toEqual([targets])
  expect(await labelsOf(npz([0, 0, 1], [1, 0, 0]), classifier)).toEqual([2, 0])
})

test.each([
  ['an unknown tag', 'a,b,label\n1,2,cat;fish\n', tagger, /:2: Its tag "fish" is not one of/],
  ['an empty cell', 'a,b,cat,big dog,bird\n1,2,1,,0\n', tagger, /"Big Dog" is neither 0 nor 1/],
  ['too many columns', npz([1, 0, 1, 0]), tagger, /4 labels, and the model has 3 tags/],
  ['no labels', 'a,b\n1,2\n', tagger, /no tags. Give a table with a column/],
  ['two classes at once', npz([1, 0, 1]), classifier, /do not mark one of.*Sigmoid/],
  ['a missing target', npz([1, Number.NaN, 2]), regression, /target 1 is not a number/],
])('%s is an error', async (_, content, description, message) => {
  await expect(labelsOf(content, description)).rejects.toThrow(message)
})
