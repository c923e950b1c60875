// Workbooks and .npz files.

import { describe, expect, test } from 'vitest'
import { readExamples } from '../../cli/files/labelled.js'
import { collect, fileReading, model, npy, workbook, zip } from '../support/files.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const { read, places } = fileReading(write)
const refused = (message: RegExp) => [expect.stringMatching(message)]

/** Rewrites the first member's unpacked size in the archive's index. */
function claiming(size: number, archive: Buffer) {
  archive.writeUInt32LE(size, archive.indexOf('PK\x01\x02') + 24)
  return archive
}

describe('a workbook', () => {
  const people = { ...model([2], 5000), features: ['age', 'net_pay'] }
  const staff = (pay) => ({ A1: 'Staff', B3: 'Net Pay', C3: 'Age', B4: pay, C4: 30, B6: 'none', C6: ' 40 ' })

  test("is read as a table, with exact numbers and the sheet's row numbers", async () => {
    const file = workbook({ Staff: staff(1.125) })
    expect(await read(file, people)).toEqual([[30, 1.125], 'Column "net_pay" is not a number.'])
    expect(await places(file, people)).toEqual([':4', ':6'])
  })

  test('has no value in an error or in a formula that was never calculated, even for a model that imputes', async () => {
    const column = { categories: [], takesOthers: true, takesMissing: true, isIgnored: false, step: 0 }
    const [error, formula] = [/spreadsheet's error/, /formula with no stored value/].map((pattern) =>
      expect.stringMatching(pattern),
    )
    const sheetOf = (cells) =>
      Object.fromEntries([
        ['A1', 'age'],
        ['B1', 'net_pay'],
        ...cells.flatMap((xml, at) => [
          [`A${at + 2}`, 30],
          [`B${at + 2}`, { xml }],
        ]),
      ])
    const numbers = { ...people, columns: [column, column] }
    const cases = [
      [' t="e"><v>#DIV/0!</v>', error],
      [' s="0" t="e"><f>NA()</f><v>#N/A</v>', error],
      ['><f>A4*2</f><v />', formula],
      ['><f t="shared" si="0"/>', formula],
      [' t="str"><f>A6</f>', formula],
      ['><f>A7-30</f><v>0</v>', [30, 0]],
      [' t="str"><f>""</f><v></v>', [30, Number.NaN]],
      ['>', [30, Number.NaN]],
    ]
    const file = workbook({ Staff: sheetOf(cases.map(([xml]) => xml)) })
    expect(await read(file, numbers)).toEqual(cases.map(([, result]) => result))
    const texts = { ...people, columns: [column, { ...column, isText: true, categories: ['a', 'nan'] }] }
    expect((await read(file, texts)).slice(0, 3)).toEqual([error, error, formula])
    expect(await read('age,net_pay\n30,#REF!', texts)).toEqual([error])

    const placeholders = sheetOf(['><f>A2*2</f><v>0</v>', '><f>A3*2</f><v>60</v>', '><v>0</v>'])
    expect(await read(workbook({ Staff: placeholders }, '<calcPr fullCalcOnLoad="1"/>'), numbers)).toEqual([
      formula,
      [30, 60],
      [30, 0],
    ])
  })

  test('gives the one sheet that suits the model, or asks which', async () => {
    expect((await read(workbook({ About: { A1: 'Hello' }, May: staff(5) }), people))[0]).toEqual([30, 5])
    const months = workbook({ May: staff(5), June: staff(6) })
    expect(await read(months, people)).toEqual(refused(/"May", "June" all have.*--sheet/))
    expect((await read(months, people, { sheet: 'june' }))[0]).toEqual([30, 6])
    expect(await read(months, people, { sheet: 'July' })).toEqual(refused(/no sheet "July"/))
  })

  test('is refused past its limits, before it is parsed', async () => {
    expect(await read(workbook({ Far: { XFD1048576: 1 } }), people)).toEqual(
      refused(/span 17179869184 cells/),
    )
    expect(await read(claiming(2 ** 27, workbook({ A: staff(1) })), people)).toEqual(
      refused(/unpacks to.*134217728/),
    )
    expect(await read(claiming(10, workbook({ A: staff(1) })), people)).toEqual(refused(/too many bytes/))
  })
})

describe('an .npz', () => {
  const bytes = (shape, ...values) => npy('|u1', shape, Buffer.from(values))
  const split = zip({
    'x_train.npy': bytes([1, 3], 1, 2, 3),
    'y_train.npy': bytes([1], 0),
    'x_test.npy': bytes([2, 3], 4, 5, 6, 7, 8, 9),
    'y_test.npy': bytes([2], 1, 0),
  })

  test('gives the one array that fits the model, or asks which', async () => {
    for (const level of [0, 6])
      expect(
        await read(zip({ 'notes.npy': npy('|O', [3]), 'a.npy': bytes([3], 1, 2, 3) }, level), model([3])),
      ).toEqual([[1, 2, 3]])
    expect(await read(split, model([3]))).toEqual(refused(/"x_train", "x_test" all fit.*--array/))
    expect(await read(split, model([5]))).toEqual(refused(/no array of the model's shape, 5/))
  })

  test('has its labels beside its inputs', async () => {
    const description = { input: model([3]), labels: ['cat', 'dog'] }
    const examples = await collect(readExamples(write('a.npz', split), description, 9, { array: 'x_test' }))
    expect(examples.map(({ label, input }) => `${label}: ${input}`)).toEqual(['1: 4,5,6', '0: 7,8,9'])
  })

  test('gives no input when it is damaged or too large', async () => {
    const stored = zip({ 'a.npy': bytes([2, 3], 1, 2, 3, 4, 5, 6) }, 0)
    const flipped = stored.with(stored.indexOf('PK\x01\x02') - 1, 9)
    expect(await read(flipped, model([3]))).toEqual(refused(/wrong checksum/))
    expect(await read(stored.subarray(0, -30), model([3]))).toEqual(refused(/damaged or cut short/))
    expect(await read(claiming(2 ** 31 + 1, zip({ 'a.npy': bytes([3], 1, 2, 3) })), model([3]))).toEqual(
      refused(/unpacks to 2147483649/),
    )
  })
})

test('other archives and old workbooks are named', async () => {
  expect(await read(zip({ 'a.png': 'x' }), model([3]))).toEqual(refused(/ZIP archive.*Unpack it/))
  expect(await read(Buffer.from('d0cf11e0a1b11ae1', 'hex'), model([3]))).toEqual(refused(/\.xls workbook/))
})
