import fc from 'fast-check'
import { expect, test } from 'vitest'
import { readExamples } from '../../cli/files/labelled.js'
import { collect, fileReading, model, range } from '../support/files.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const { read, places } = fileReading(write)
const people = { ...model([2], 1000), features: ['age', 'net_pay'] }
const lines = (values) => values.map((value) => JSON.stringify(value)).join('\r\n')

test('rows are the same in every layout that pandas and web APIs write', async () => {
  const eighths = fc.nat(8000).map((n) => n / 8)
  const property = fc.asyncProperty(
    fc.array(fc.tuple(eighths, eighths), { minLength: 1, maxLength: 4 }),
    async (rows) => {
      const records = rows.map(([age, pay], id) => ({ id, 'Net Pay': pay, age }))
      const [age, net_pay] = [0, 1].map((column) => rows.map((row) => row[column]))
      const documents = [
        rows,
        records,
        { count: rows.length, results: records },
        { ...records },
        { net_pay, age },
        { net_pay: { ...net_pay }, age: { ...age } },
        { columns: ['net_pay', 'age'], index: range(rows.length), data: rows.map((row) => row.toReversed()) },
      ]
      const files = [
        ...documents.flatMap((one) => [JSON.stringify(one), JSON.stringify(one, null, 2)]),
        lines(records),
        lines(rows),
      ]
      for (const file of files) expect(await read(file, people)).toEqual(rows)
    },
  )
  await fc.assert(property, { numRuns: 10 })
})

test("a frame keeps the file's order, whatever its index", async () => {
  const index = fc.uniqueArray(fc.oneof(fc.nat(500).map(String), fc.constantFrom('a', '-1', '{"7":')), {
    minLength: 1,
  })
  const property = fc.asyncProperty(index, fc.constantFrom('', '\n '), async (keys, gap) => {
    const object = (valueAt) =>
      `{${keys.map((key, at) => `${gap}${JSON.stringify(key)}${gap}:${valueAt(at)}`)}}`
    const byColumn = `{"age":${object((at) => at)},"net_pay":${object((at) => 2 * at)}}`
    const byRow = object((at) => `{"age":${at},"net_pay":${2 * at}}`)
    for (const file of [byColumn, byRow])
      expect(await read(file, people)).toEqual(keys.map((_, at) => [at, 2 * at]))
  })
  await fc.assert(property, { numRuns: 30 })
})

test('columns that are named by numbers keep their order, unless the numbers are their positions', async () => {
  expect(await read('[{"2021":1,"2020":2,"a":3}]', model([3]))).toEqual([[1, 2, 3]])
  expect(await read('{"columns":[2021,2020],"data":[[1,2]]}', model([2]))).toEqual([[1, 2]])
  expect(await read('[{"1":2,"0":1}]', model([2]))).toEqual([[1, 2]])
})

test("a pipeline's rows may be lists with text, Booleans and missing cells, and none is the category None", async () => {
  const column = { categories: [], takesOthers: true, takesMissing: true, isIgnored: false, step: 0 }
  const text = { ...column, isText: true, takesMissing: false, categories: ['None', 'True', 'nan'] }
  const input = { ...people, columns: [column, text] }
  expect(await read('[[null,"None"],[true,true],[3,null]]', input)).toEqual([
    [Number.NaN, 0],
    [1, 1],
    [3, 2],
  ])
  for (const ragged of [
    '{"age":{"0":null,"1":5},"net_pay":{"0":"True"}}',
    '{"columns":["age","net_pay"],"data":[[null,"True"],[5]]}',
  ])
    expect(await read(ragged, input)).toEqual([
      [Number.NaN, 1],
      expect.stringContaining('no column "net_pay"'),
    ])
})

test('nested lists are one input or many, and may be channels last', async () => {
  expect(await read('[[1,2],[3,4]]', model([1, 2, 2]))).toEqual([[1, 2, 3, 4]])
  expect(await places('[[1,2,3,4],[5,6,7,8]]', model([1, 2, 2]))).toEqual(['[0]', '[1]'])
  expect(await read('[[[1,5,9],[2,6,10]],[[3,7,11],[4,8,12]]]', model([3, 2, 2]))).toEqual([
    range(13).slice(1),
  ])
})

test('without feature names, the first record fixes the order of the rest', async () => {
  expect((await read('[{"b":1,"a":2},{"a":4,"b":3}]', model([2]))).flat()).toEqual([1, 2, 3, 4])
})

test('labels come with records and with lists', async () => {
  for (const file of [
    '{"age":1,"net_pay":2,"label":"yes"}',
    '[{"x":[1,2],"label":1}]',
    '{"x":[[1,2]],"label":[1]}',
  ]) {
    const examples = await collect(
      readExamples(write('a.json', file), { input: people, labels: ['no', 'yes'] }),
    )
    expect(examples).toEqual([{ input: Float32Array.of(1, 2), label: 1 }])
  }
})

test('a bad line gets its own error, which quotes nothing, and the rest go on', async () => {
  const file =
    '{"age":NaN,"net_pay":987}\n\n{"age":null,"net_pay":1}\n{"age":[987],"net_pay":1}\n{"age":1}\n[1,null]\n{"age":"7","net_pay":true}'
  const results = await read(file, people)
  expect(results).toEqual([
    expect.stringMatching(/not valid JSON.*no NaN/),
    'Column "age" is empty, and the model takes no missing value there.',
    'Column "age" is not a number.',
    expect.stringMatching(/no column "net_pay"/),
    expect.stringMatching(/other than numbers/),
    [7, 1],
  ])
  expect(results.join()).not.toContain('987')
  expect(await places(file, people)).toEqual([':1', ':3', ':4', ':5', ':6', ':7'])
})

test.each([
  [/differ in length/, '[[1,2],[3,4,5]]'],
  [/shape 3, and the model takes 2 × 2/, '[1,2,3]'],
  [/cut short/, '[[1,2],\n[3,'],
  [/no inputs/, '[]'],
  [/other than numbers|shape/, `${'['.repeat(50_000)}${']'.repeat(50_000)}`],
])('a document is refused with %s', async (message, file) => {
  expect(await read(file, model([2, 2]))).toEqual([expect.stringMatching(message)])
})

test('any JSON gives whole inputs or refusals of our own', async () => {
  const property = fc.asyncProperty(fc.json(), fc.constantFrom(people, model([2])), async (file, input) => {
    for (const result of await read(file, input)) {
      if (typeof result === 'string') expect(result).not.toMatch(/cannot be read/)
      else expect(result).toHaveLength(2)
    }
  })
  await fc.assert(property)
})
