import { Readable } from 'node:stream'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { ByteReader } from '../../cli/files/bytes.js'
import { readInputs } from '../../cli/files/inputs.js'
import { readLines } from '../../cli/files/lines.js'
import { readNumber } from '../../cli/files/table/numbers.js'
import { columnOf } from '../../common/models/columns.js'
import { collect, fileReading, range } from '../support/files.js'
import { scratchFolder } from '../support/scratch.js'

const { write } = scratchFolder()
const { places, warnings } = fileReading(write)
const model = { shape: [2], min: [-1e9], max: [1e9], features: ['age', 'net_pay'] }

/** Each row's values, or its line and fault. */
async function read(content: string | Uint8Array, input = model, options = {}) {
  const path = write('table.csv', content)
  const rows = []
  for await (const entry of readInputs([path], input, options))
    rows.push('error' in entry ? `${entry.name.slice(path.length)} ${entry.error.message}` : [...entry.input])
  return rows
}

test('a table gives the same rows however a spreadsheet saved it', async () => {
  const eighths = fc.integer({ min: -4e6, max: 4e6 }).map((n) => n / 8)
  const style = fc.record({
    delimiter: fc.constantFrom(',', ';', '\t', '|'),
    locale: fc.constantFrom('en', 'de', 'fr', 'de-CH', 'sv'),
    useGrouping: fc.boolean(),
    newline: fc.constantFrom('\n', '\r\n', '\r'),
    title: fc.constantFrom([], [['Staff, by age; 2 of 3']], [['Exported', '2024'], ['']]),
    header: fc.constantFrom(['age', 'net_pay'], [' AGE', 'Net Pay ']),
    order: fc.shuffledSubarray([0, 1, 2], { minLength: 3 }),
    quoteAll: fc.boolean(),
    padding: fc.constantFrom('', ' '),
    gap: fc.constantFrom([], [['']], [['', '', '']]),
    encode: fc.constantFrom(
      (text) => text,
      (text) => `\ufeff${text}`,
      (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
      (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
      (text) => gzipSync(text),
    ),
  })
  const rows = fc.array(fc.tuple(eighths, eighths), { minLength: 1, maxLength: 5 })
  const property = fc.asyncProperty(rows, style, async (values, s) => {
    const format = new Intl.NumberFormat(s.locale, { useGrouping: s.useGrouping, minimumFractionDigits: 4 })
      .format
    const reorder = (cells) => s.order.map((column) => cells[column])
    const body = values.flatMap((row) => [reorder([...row.map(format), 'a, b; c']), ...s.gap])
    const quote = (cell) => (s.quoteAll || cell.includes(s.delimiter) ? `"${cell}"` : cell)
    const lines = [...s.title, reorder([...s.header, 'note']), ...body].map((row) =>
      row.map(quote).join(s.delimiter + s.padding),
    )
    expect(await read(s.encode(lines.join(s.newline)))).toEqual(values)
  })
  await fc.assert(property, { numRuns: 80 })
})

test('every double that JavaScript prints is read back', () => {
  const doubles = fc.double({ noNaN: true, noDefaultInfinity: true }).filter((x) => !Object.is(x, -0))
  fc.assert(fc.property(doubles, (value) => readNumber(String(value), '.') === value))
})

test.each(['', 'NA', 'N/A', 'n/a', '#N/A', 'NaN', 'null', '?'])(
  'a cell of %j is missing, and an error unless its column takes that',
  async (cell) => {
    const table = `age,net_pay\n${cell},3\n41,5\n`
    const plain = columnOf(model, 0)
    const columns = [true, false].map((takesMissing) => ({ ...plain, takesMissing }))
    expect(await read(table, { ...model, columns })).toEqual([
      [Number.NaN, 3],
      [41, 5],
    ])
    expect(await read(table)).toEqual([expect.stringMatching(/age.* is (empty|missing)/), [41, 5]])
  },
)

test.each(['', '.', '-', '0x10', '1e', '12%', '1,2,3', '1.2.3', 'NaN', 'Infinity', '3 4'])(
  '%j is not a number',
  (cell) => {
    expect(readNumber(cell, '.')).toBeUndefined()
  },
)

test('1,250 follows the rest of the table, and is refused when nothing settles it', async () => {
  expect(await read('age;net_pay\n0,5;1,250')).toEqual([[0.5, 1.25]])
  expect(await read('age;net_pay\n0,5;1.250')).toEqual([[0.5, 1250]])
  expect(await read('age,net_pay\n0.5,"1,250"')).toEqual([[0.5, 1250]])
  expect(await read('age,net_pay\n30,1.250')).toEqual([[30, 1.25]])
  const open = 'age;net_pay\n30;1.250'
  expect(await read(open)).toEqual([expect.stringMatching(/^:2 Column "net_pay".*thousands. Give --decimal/)])
  expect(await read(open, model, { decimal: 'point' })).toEqual([[30, 1.25]])
  expect(await read(open, model, { decimal: 'comma' })).toEqual([[30, 1250]])
})

test('a bad row gets its own error, without its value, and the rest go on', async () => {
  expect(await read('age,net_pay\n,1\n\n2,secret\n3,1,000\n4\n5,2e9\nTRUE,6')).toEqual([
    ':2 Column "age" is empty, and the model takes no missing value there.',
    ':4 Column "net_pay" is not a number.',
    ':5 The row has 3 cells, and the table has 2 columns.',
    ':6 Column "net_pay" is empty.',
    expect.stringMatching(/^:7 Feature "net_pay" is outside/),
    [1, 6],
  ])
})

test.each([
  ['age,pay\n1,2', /no column "net_pay"/],
  ['AGE,Age,net_pay\n1,2,3', /2 columns named "age"/],
  ['1,2\n3,4', /no header row.*--no-header/],
  ['age,net_pay\n', /no inputs/],
  ['\n\n', /no rows/],
  ['age,net_pay\n1,"2', /not a number. A quote is left open/],
  ['age,net_pay\n1,2,000', /3 cells, and the table has 2/],
  ['note,age,x,net_pay,y,z\n",1,",2,3,4', /stray quote may have joined/],
  ['age net_pay zip\n1  3', /which cell is missing/],
])('%j gives no input, and a reason', async (table, message) => {
  expect(await read(table)).toEqual([expect.stringMatching(message)])
})

test.each([
  ['a row', 'age,net_pay,note\n1,2,a\n3,4,LONG\n5,6,b'],
  ['a record', '{"age":1,"net_pay":2}\n{"note":"LONG"}\n{"age":5,"net_pay":6}'],
])('%s past the limit is refused, and the rest are read', async (_, table) => {
  const long = table.replace('LONG', 'x'.repeat(3 * 2 ** 20))
  expect(await read(long)).toEqual([[1, 2], expect.stringMatching(/the limit is 1048576/), [5, 6]])
  expect((await places(long, model)).at(-1)).toBe(`:${table.split('\n').length}`)
})

test('an over-long first record, or an over-long quoted cell, drops no row below it', async () => {
  const records = `{"note":"${'x'.repeat(3 * 2 ** 20)}"}\n{"age":5,"net_pay":6}`
  expect(await read(records)).toEqual([expect.stringMatching(/the limit is/), [5, 6]])
  const quoted = `age,net_pay,note\n1,2,"a\n${`${'x'.repeat(2 ** 19)}\n`.repeat(3)}"\n5,6,b\n7,8,c`
  expect((await read(quoted)).slice(-2)).toEqual([
    [5, 6],
    [7, 8],
  ])
})

test('without feature names, the columns count in order, but for an index and the label', async () => {
  const unnamed = { ...model, features: undefined }
  expect(await read(',0,1,label\n7,1,2,cat', unnamed)).toEqual([[1, 2]])
  expect(await read('Scores of 2024\n\nb;a\n1,5;2', unnamed)).toEqual([[1.5, 2]])
  expect(await read('1,2\n3,4', unnamed)).toEqual([
    [1, 2],
    [3, 4],
  ])
})

test('between commas, a quoted 31,500 has thousands unless another number or a flag says otherwise', async () => {
  const table = 'age,net_pay\n30,"31,500"\n40,"2,750"'
  expect((await read(table)).flat()).toEqual([30, 31500, 40, 2750])
  expect(await warnings(table, model)).toEqual([expect.stringMatching(/marking thousands. --decimal/)])
  expect((await read(table, model, { decimal: 'comma' })).flat()).toEqual([30, 31.5, 40, 2.75])
  expect((await read(`${table}\n"0,5",1`)).flat()).toEqual([30, 31.5, 40, 2.75, 0.5, 1])
})

test('notes of any kind, in any column, lose no row and shift no line number', async () => {
  const sound = fc.constantFrom(
    'ok',
    '',
    '5\'10"',
    '"say ""hi"""',
    '"12 High St, 3\r\nLeeds, UK"',
    '"a\n\n7"',
    '"x\ry"',
  )
  const stray = fc.constantFrom('"', '"tall 5\'10""', '"never closed')
  const table = fc.record({
    notes: fc.array(fc.oneof(sound, stray), { minLength: 1, maxLength: 6 }),
    column: fc.nat(2),
    delimiter: fc.constantFrom(',', '\t', ';'),
    newline: fc.constantFrom('\n', '\r\n'),
  })
  const property = fc.asyncProperty(table, async ({ notes, column, delimiter, newline }) => {
    const values = notes.map((_, row) => [20 + row, 100 + row])
    const rows = [['age', 'net_pay'], ...values].map((cells, row) =>
      cells.toSpliced(column, 0, notes[row - 1] ?? 'note').join(delimiter),
    )
    const lines = notes.map(
      (_, row) =>
        `:${
          rows
            .slice(0, row + 1)
            .join('\n')
            .split(/\r\n|\r|\n/).length + 1
        }`,
    )
    expect(await read(rows.join(newline))).toEqual(values)
    expect(await places(rows.join(newline), model)).toEqual(lines)
  })
  await fc.assert(property, { numRuns: 200 })
})

test('a quote that is read as text gets a word', async () => {
  const dittos = 'age\tnote\tnet_pay\n1\t"\t2\n3\t"\t4\n5\tok\t6'
  expect(await warnings(dittos, model)).toEqual(Array(2).fill(expect.stringMatching(/quote is left open/)))
  expect(await warnings('age,note,net_pay\n1,"a\nb",2', model)).toEqual([])
})

test('lines are the same wherever the chunks of a stream end', async () => {
  const text = fc.string({ unit: fc.constantFrom('a', 'é', '\r', '\n', '\r\n') })
  const property = fc.asyncProperty(text, fc.integer({ min: 1, max: 4 }), async (start, size) => {
    const bytes = Buffer.from(`${start}end`)
    const chunks = range(Math.ceil(bytes.length / size)).map((i) => bytes.subarray(i * size, (i + 1) * size))
    const lines = await collect(readLines(new ByteReader(Readable.from(chunks))))
    expect(lines).toEqual(`${start}end`.split(/\r\n|\r|\n/).map((text, i) => ({ line: i + 1, text })))
  })
  await fc.assert(property)
})

test.each([
  ['spaces around quoted names', '"age" , "net_pay"\n30, 1.5\n40, 2'],
  ['write.table', '"age" "note" "net_pay"\n"a" 30 "5\'10\\" or so" 1.5\n"b" 40 "" 2'],
  ['write.table with tabs', '"age"\t"net_pay"\n"7"\t30\t1.5\n"9"\t40\t2'],
  ['write.table without quotes', 'age\tnet_pay\n1\t30\t1.5\n2\t40\t2'],
  ['write.csv2', '"";"age";"net_pay"\n"1";30;1,5\n"2";40;2'],
  ['savetxt', '# age net_pay\n3.0e+01 1.5e+00\n4.0e+01 2.0e+00\n# the end'],
  ['savetxt with commas', '# age,net_pay\n30,1.500\n40,2.000'],
  ['aligned columns', '   age  net_pay\n0   30    1.500\n1   40    2.000'],
  ['numbered columns', ',0,1\n0,30,1.5\n1,40,2'],
  ['a title in brackets', '[2024] Staff\nage,net_pay\n30,1.5\n40,2'],
])('a table is read: %s', async (_, table) => {
  expect((await read(table)).flat()).toEqual([30, 1.5, 40, 2])
})

test('one cell too many is not taken for row names without a sign of them', async () => {
  for (const table of ['age,net_pay\n1,1,000\n2,2,000', 'id\tage\tnet_pay\n1\t30\t5\t9\n2\t40\t6\t9'])
    expect(await read(table)).toEqual(Array(2).fill(expect.stringMatching(/cells, and the table has/)))
  expect(await read('age\n1 234', { ...model, shape: [1], features: ['age'] })).toEqual([[1234]])
})

test("pandas' numbered header is not an input, unless the user says so", async () => {
  const three = { ...model, shape: [3], features: undefined }
  expect(await read('0,1,2\n4,5,6', three)).toEqual([[4, 5, 6]])
  expect(await warnings('0,1,2\n4,5,6', three)).toEqual([expect.stringMatching(/--no-header/)])
  expect((await read('0,1,2\n4,5,6', three, { header: false })).flat()).toEqual([0, 1, 2, 4, 5, 6])
  expect(await read('30,5', model, { header: false })).toEqual([[30, 5]])
  expect(await read('nan,,3\n4,5,6', three)).toEqual([
    expect.stringMatching(/^:1 Column 1 is missing/),
    [4, 5, 6],
  ])
})

test('rows that together have the shape of the model are one input', async () => {
  const image = { ...model, shape: [1, 2, 3], features: undefined }
  for (const table of [
    '1 2 3\n4 5 6',
    '# 1 of 2 3\n1.0,2,3,\n4,5,6,',
    '1\n2\n3\n4\n5\n6',
    ',0,1,2\n0,1,2,3\n1,4,5,6',
  ])
    expect(await read(table, image)).toEqual([[1, 2, 3, 4, 5, 6]])
  expect(await read('1 2 3', image)).toEqual([expect.stringMatching(/3 columns and 1 rows/)])
  expect(await read('1 2 3\n'.repeat(3), image)).toEqual([expect.stringMatching(/more than 2 rows/)])
  expect(await read('1 2 3\n4 x 6', image)).toEqual([' Line 2: Column 2 is not a number.'])
})

test('text that is not UTF-8 matters only where it is needed, and the message has the cure', async () => {
  const western = (text) => Buffer.from(text, 'latin1')
  const cure = expect.stringMatching(/not UTF-8.*--encoding windows-1252/)
  expect(await read(western('age;net_pay;café\n30;5;thé'))).toEqual([[30, 5]])
  const grouped = western('age;net_pay\n30;31\u00a0500')
  expect(await read(grouped)).toEqual([cure])
  expect(await read(grouped, model, { encoding: 'windows-1252' })).toEqual([[30, 31500]])
  for (const features of [['âge', 'net_pay'], undefined])
    expect(await read(western('âge;net_pay\n30;5'), { ...model, features })).toEqual([cure])
})

test('columns are found under the names that a converter gave them', async () => {
  const input = { shape: [3], min: [0], max: [9], features: ['capital_gain', 'size__m²_', '_2nd'] }
  expect(await read('2nd,Size (m²),capital.gain\n3,2,1', input)).toEqual([[1, 2, 3]])
  expect(await read('{"2nd":3,"size (m²)":2,"capital.gain":1}', input)).toEqual([[1, 2, 3]])
  expect(await read('2nd,size (m²),capital.gain,capital/gain\n3,2,1,0', input)).toEqual([
    expect.stringMatching(/2 columns named "capital_gain"/),
  ])
})
