// JSON and JSON Lines: nested lists of numbers, or records by feature name. Errors never quote the text.

import { refusal, VeilError } from '../../common/errors.js'
import type { InputDescription } from '../../common/models/description.js'
import { arrayLayout } from './array.js'
import type { ByteReader } from './bytes.js'
import { LINE_BREAK, MAX_ROW_LENGTH, readLines, TOO_LONG } from './lines.js'
import { numberSample } from './pixels.js'
import { type BadSample, type ReadOptions, type Sample, type Samples, wrongShape } from './sample.js'
import { type Columns, LABEL_COLUMN, namedColumns } from './table/columns.js'
import { columnKeys, nameKey } from './table/names.js'
import { cellOf, MARKS } from './table/numbers.js'
import { readRow } from './table/rows.js'
import { TAG_SEPARATOR } from './tags.js'

/** A document is parsed whole. JSON Lines stream. */
const MAX_JSON_BYTES = 2 ** 26
/** The deepest nesting of lists: far more than an input has, and little enough for the call stack. */
const MAX_AXES = 16
const SYNTAX_HINT = 'JSON has no NaN, single quotes or comma after the last item.'

type JsonObject = Record<string, unknown>
type Entries = Generator<Sample | BadSample>

export async function* readJson(
  name: string,
  utf8: ByteReader,
  input: InputDescription,
  options: ReadOptions,
): Samples {
  const reader = new JsonReader(input, options)
  const firstLines = async (bytes: number) => (await utf8.peek(bytes)).toString().trim().split(LINE_BREAK, 2)
  const near = await firstLines(2 * MAX_ROW_LENGTH)
  // One long line may be a whole document, or an over-long record with others below it.
  const [first, second] = near.length > 1 ? near : await firstLines(MAX_JSON_BYTES)
  const isLines = second !== undefined && (parse(first) !== undefined || /^\{.*\}\s*$/.test(first))
  if (!isLines) {
    const document = parse((await utf8.whole('JSON document', MAX_JSON_BYTES)).toString())
    return yield* reader.read(name, document)
  }
  for await (const { line, text, isTooLong } of readLines(utf8)) {
    if (isTooLong) yield { name: `${name}:${line}`, error: refusal(TOO_LONG) }
    else if (text.trim() !== '') yield* reader.read(`${name}:${line}`, parse(text))
  }
}

/**
 * Parses JSON, or gives undefined. Keys that are whole numbers, such as a shuffled frame's index, get a space in front,
 * since JavaScript would otherwise sort them.
 */
function parse(text: string): unknown {
  try {
    return JSON.parse(text.replace(/([{,]\s*")(?=\d+"\s*:)/g, '$1 '))
  } catch {
    return undefined
  }
}

class JsonReader {
  /** For a model without feature names, the first record's keys fix the order for the rest. */
  #features: InputDescription['features']

  constructor(
    private readonly input: InputDescription,
    private readonly options: ReadOptions,
  ) {
    this.#features = input.features
  }

  *read(name: string, value: unknown): Entries {
    yield* caught(name, this.#document(name, value))
  }

  *#document(name: string, value: unknown): Entries {
    if (value === undefined) throw refusal(`It is not valid JSON, or is cut short. ${SYNTAX_HINT}`)
    const content = isObject(value) ? this.#unwrap(value) : value
    if (!Array.isArray(content) || !content.some(isObject)) return yield* this.#item(name, content)
    for (const [index, item] of content.entries())
      yield* caught(`${name}[${index}]`, this.#item(`${name}[${index}]`, item))
  }

  /** The records of a table that is stored another way, as pandas and web APIs do; otherwise the object itself. */
  #unwrap(object: JsonObject): unknown {
    const { columns, data } = object
    if (Array.isArray(columns) && Array.isArray(data) && data.every(Array.isArray))
      return data.map((row) => recordOf(columns.map((column, at) => [` ${column}`, row[at]])))
    const [keys, values] = [Object.keys(object), Object.values(object)]
    const wanted = new Set(this.input.features?.map(nameKey))
    const isFeature = (key: string): boolean => columnKeys(key.trim()).some((each) => wanted.has(each))
    const namesFeatures = keys.some(isFeature)
    const lists = values.filter((value) => Array.isArray(value) && value.some(isObject))
    if (lists.length === 1 && !namesFeatures) return lists[0]
    const isByRow =
      !namesFeatures && values.every(isObject) && values.some((row) => Object.keys(row).some(isFeature))
    if (isByRow) return values
    if (!values.every(isNested) || (!namesFeatures && unlabelled(object).length < 2)) return object
    const rows = new Set(values.flatMap((column) => Object.keys(column)))
    return Array.from(rows, (row) => recordOf(keys.map((key, at) => [key, values[at][row]])))
  }

  *#item(name: string, item: unknown): Entries {
    if (!isObject(item)) return yield* this.#array(name, item)
    const [only, ...others] = unlabelled(item)
    if (others.length > 0 || !Array.isArray(item[only])) return yield this.#record(name, item)
    // Such as { "image": [...], "label": 7 }.
    const labels = Object.keys(item)
      .filter((key) => key !== only)
      .flatMap((key) => item[key])
    yield* this.#array(name, item[only], labels)
  }

  #record(name: string, record: JsonObject): Sample | BadSample {
    const fields = fieldsOf(record)
    const columns = namedColumns(
      fields.map(([key]) => key),
      { ...this.input, features: this.#features },
      this.options,
    )
    this.#features ??= columns.names && [...columns.names]
    return this.#row(
      name,
      fields.map(([key, value]) => (isTagList(key, value) ? value.join(TAG_SEPARATOR) : value)),
      columns,
    )
  }

  #row(name: string, values: readonly unknown[], columns: Columns): Sample | BadSample {
    const mark = MARKS[this.options.decimal ?? 'unknown']
    return readRow(name, values.map(cellOf), { ...columns, mark }, this.input, this.options)
  }

  *#array(name: string, array: unknown, labels: unknown[] = []): Entries {
    const shape: number[] = []
    for (let inner = array; Array.isArray(inner) && shape.length < MAX_AXES; inner = inner[0])
      shape.push(inner.length)
    if (shape.length === 0) throw refusal('It is neither a list of numbers nor a record.')
    if (shape[0] === 0) return
    const layout = arrayLayout(shape, this.input)
    if (!layout) throw wrongShape('an array', shape, this.input)
    const { isBatch, count, offsets } = layout
    for (const [index, item] of (isBatch ? (array as unknown[]) : [array]).entries()) {
      const itemName = isBatch ? `${name}[${index}]` : name
      const label = labels.length === count ? `${cellOf(labels[index])}` : undefined
      // A pipeline's row may hold text and missing cells.
      const row = this.options.raw?.kind === 'text' && typeof item === 'string' ? [item] : item
      if (this.input.columns && Array.isArray(row) && row.length === offsets.length) {
        yield { ...this.#row(itemName, row, { positions: offsets, names: this.input.features }), label }
        continue
      }
      if (!hasShape(item, shape.slice(Number(isBatch)))) {
        yield {
          name: itemName,
          error: refusal('Its lists differ in length, or hold something other than numbers.'),
        }
        continue
      }
      const flat = [item].flat(MAX_AXES) as number[]
      const values = Float64Array.from(offsets, (offset) => flat[offset])
      yield { ...numberSample(itemName, values, this.input, this.options), label }
    }
  }
}

/** Turns an error into one bad entry, so that the other records are still read. */
function* caught(name: string, entries: Entries): Entries {
  try {
    yield* entries
  } catch (error) {
    if (!(error instanceof VeilError)) throw error
    yield { name, error }
  }
}

/** Builds a record without its absent cells, so that such a row gets an error. Only a null cell is imputed. */
function recordOf(cells: readonly [key: string, value: unknown][]): JsonObject {
  return Object.fromEntries(cells.filter(([, value]) => value !== undefined))
}

function hasShape(value: unknown, shape: readonly number[]): boolean {
  if (shape.length === 0) return typeof value === 'number' || typeof value === 'boolean'
  const inner = shape.slice(1)
  return Array.isArray(value) && value.length === shape[0] && value.every((item) => hasShape(item, inner))
}

/**
 * A record's fields in the file's order, or in numeric order if the keys are just positions, which a writer may have
 * sorted as text.
 */
function fieldsOf(record: JsonObject): [key: string, value: unknown][] {
  const fields = Object.entries(record).map(([key, value]): [string, unknown] => [key.trim(), value])
  const isNumbered = fields.every((_, position) => Object.hasOwn(record, ` ${position}`))
  return isNumbered ? fields.sort(([a], [b]) => Number(a) - Number(b)) : fields
}

function isTagList(key: string, value: unknown): value is string[] {
  return (
    nameKey(key) === LABEL_COLUMN && Array.isArray(value) && value.every((tag) => typeof tag === 'string')
  )
}

function unlabelled(object: JsonObject): string[] {
  return Object.keys(object).filter((key) => nameKey(key) !== LABEL_COLUMN)
}

function isNested(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null
}

function isObject(value: unknown): value is JsonObject {
  return isNested(value) && !Array.isArray(value)
}
