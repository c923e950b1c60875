// The columns and rows of `veil predict --output`.

import { stringify } from 'csv-stringify/sync'
import { isRegression, type ModelDescription } from '../../common/models/description.js'
import { outputCount } from '../../common/models/ending.js'
import type { NamedInput } from '../files/inputs.js'
import { rawOf } from '../files/raw.js'
import { TAG_SEPARATOR } from '../files/tags.js'
import type { Checksum } from './checksum.js'
import type { Outcome } from './outcomes.js'

type Field = readonly [name: string, read: (outcome: Outcome) => unknown]

const own = (name: string): Field => [name, ({ result }) => Reflect.get(result, name)]
const listed = (list: string, names: readonly string[]): Field[] =>
  names.map((name, position) => [name, ({ result }) => Reflect.get(result, list)?.[position]])

const TAGS: Field = ['labels', ({ result }) => Reflect.get(result, 'labels')?.join(TAG_SEPARATOR)]

const TRUNCATED: Field = ['truncated', ({ result }) => Reflect.get(result, 'truncated')?.toString()]

/** A spreadsheet reads this as a number, so it needs no escape against formulas. */
const NEGATIVE_NUMBER = /^-\d+(\.\d+)?$/

function csvLine(cells: readonly unknown[]): string {
  // A cell with options of its own costs many times as much as a plain one.
  const string = (value: string) => (NEGATIVE_NUMBER.test(value) ? { value, escape_formulas: false } : value)
  return stringify([cells], { escape_formulas: true, cast: { string } })
}

export class OutputTable {
  readonly header: string
  private readonly fields: readonly Field[]
  private readonly names: readonly string[]

  constructor(
    private readonly model: ModelDescription,
    keep: readonly string[],
    private readonly checksum: Checksum,
  ) {
    this.fields = fieldsOf(model, keep, checksum)
    this.names = this.fields.map(([name]) => name)
    this.header = csvLine(this.names)
  }

  lineOf(outcome: Outcome): string {
    return csvLine(this.fields.map(([, read]) => read(outcome)))
  }

  isFailed(cells: readonly string[]): boolean {
    return cells[this.names.indexOf('status')] === 'error'
  }

  /** Checks a stored header against this run's. Gives the fault as the end of a sentence, or undefined. */
  faultOfHeader(cells: readonly string[]): string | undefined {
    return csvLine(cells) === this.header ? undefined : 'does not have the columns of this model and --keep'
  }

  /** The same for a stored row. A failed row's values may differ, so that they can be corrected and redone. */
  faultOfRow(cells: readonly string[], entry?: NamedInput): string | undefined {
    const { names, fields, model } = this
    if (cells.length !== names.length) return 'is damaged'
    // The input's name and kept cells come before its status.
    const naming = fields.slice(0, names.indexOf('status'))
    const expected = entry && naming.map(([, read]) => read({ entry } as Outcome))
    if (!expected || csvLine(expected) !== csvLine(cells.slice(0, naming.length)))
      return 'is not from these inputs, in this order'
    if (this.isFailed(cells)) return undefined
    const version = cells[names.indexOf('version')]
    if (version !== model.version)
      return `is from version ${version}, and this run has version ${model.version} of ${model.name}`
    return 'input' in entry && cells[names.indexOf('checksum')] === this.checksum(rawOf(entry))
      ? undefined
      : 'is for other values, another model or other options, or was moved away from its .veil-salt file'
  }
}

function fieldsOf(description: ModelDescription, keep: readonly string[], checksum: Checksum): Field[] {
  const fields: Field[] = [
    ['input', ({ entry }) => entry.name],
    ['status', ({ result }) => result.status ?? 'error'],
    ...answerFields(description),
    ...(description.input.encoder?.kind === 'text' ? [TRUNCATED] : []),
    own('code'),
    ['message', ({ entry, result }) => Reflect.get(result, 'message') ?? Reflect.get(entry, 'warning')],
    own('version'),
    own('requestId'),
    ['checksum', ({ entry }) => ('input' in entry ? checksum(rawOf(entry)) : undefined)],
  ]
  const distinct = (name: string): string =>
    fields.some(([other]) => other === name) ? `${name} (kept)` : name
  return [
    ...keep.map((name, position): Field => [distinct(name), ({ entry }) => entry.kept?.[position]]),
    ...fields,
  ]
}

function answerFields(description: ModelDescription): Field[] {
  const { labels } = description
  const decision = [own('class'), own('label')]
  const probabilities = listed(
    'probabilities',
    labels.map((label) => `probability ${label}`),
  )
  if (description.scheme === 'csps') return [...decision, ...probabilities]

  const { certificate, ending, link, multiLabel, revealsClass, result } = description
  if (revealsClass) return decision
  const outputs = outputCount(ending, result.slots.length)
  const named = (noun: string, suffixes: readonly unknown[]): string[] =>
    outputs === 1 ? [noun] : suffixes.map((suffix) => `${noun} ${suffix}`)
  if (isRegression(description)) return listed('values', named('value', [...Array(outputs).keys()]))
  const scores = [...listed('scores', named('score', labels)), ...(link ? probabilities : [])]
  if (!certificate) return [...(multiLabel ? [TAGS] : decision), ...scores]
  const terms = [
    'radius',
    'maxRadius',
    'votes',
    ...(certificate.noise.guarantee === 'fairness' ? ['similar'] : []),
  ]
  return [...decision, ...terms.map(own)]
}
