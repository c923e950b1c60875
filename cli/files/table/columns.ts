// Which of a table's columns the model takes.

import { refusal } from '../../../common/errors.js'
import { columnOf } from '../../../common/models/columns.js'
import { featureCount, type InputDescription } from '../../../common/models/description.js'
import type { ReadOptions } from '../sample.js'
import { listed, nameKey, positionsOfFeature } from './names.js'

export const LABEL_COLUMN = 'label'
/** What the decoder leaves in place of bytes that are not in the encoding. */
export const UNDECODED = '\ufffd'
export const ENCODING_HINT =
  'Save the file as UTF-8, or name its encoding, such as --encoding windows-1252 for the plain CSV of a Western Excel.'

export interface Columns {
  /** The column of each value, and its name if the table has a header. */
  readonly positions: readonly number[]
  readonly names?: readonly string[]
  readonly labelPosition?: number
  /** The column of the label for each tag or target. */
  readonly labelPositions?: readonly number[]
  readonly keptPositions?: readonly number[]
}

export function namedColumns(
  header: readonly string[],
  input: InputDescription,
  { keep = [], outputNames = [] }: ReadOptions,
): Columns {
  const keys = header.map(nameKey)
  function find(name: string): number | undefined {
    const positions = positionsOfFeature(name, header, keys)
    if (positions.length > 1)
      throw refusal(`The table has ${positions.length} columns named ${listed([name])}.`)
    return positions[0]
  }
  const labelPosition = find(LABEL_COLUMN)
  const keptPositions = keep.flatMap((name) => find(name) ?? [])
  const isValue = (name: string, position: number): boolean =>
    name !== '' && position !== labelPosition && !keptPositions.includes(position)
  const expected = featureCount(input.shape)
  // Columns count as labels only if the features do not need them. A feature may have a tag's name, as when both are
  // numbered.
  const areSpare = (positions: readonly number[]): boolean =>
    input.features
      ? !input.features.some((name) => positions.includes(find(name) ?? -1))
      : header.filter(isValue).length >= expected + positions.length
  const labelPositions = [`${LABEL_COLUMN}_`, '']
    .map((prefix) => outputNames.flatMap((name) => find(prefix + name) ?? []))
    .find((found) => found.length > 1 && found.length === outputNames.length && areSpare(found))
  // pandas writes its index as a column without a name.
  const names =
    input.features ?? header.filter((name, at) => isValue(name, at) && !labelPositions?.includes(at))
  if (names.length !== expected) {
    throw refusal(
      `The table has ${names.length} columns besides "${LABEL_COLUMN}" (${listed(names)}), and the model takes ` +
        `${expected} values. When compiling, --features picks the columns.`,
    )
  }
  const positions = names.flatMap((name) => find(name) ?? [])
  const twice = positions.find((position, at) => positions.indexOf(position) < at)
  if (twice !== undefined)
    throw refusal(
      `The table's column ${listed([header[twice]])} could be two of the model's, ${listed(names)}. Name its columns as the model does.`,
    )
  const isUndecoded = (name: string): boolean => name.includes(UNDECODED)
  const isWhole = positions.length === expected && keptPositions.length === keep.length
  // Names that are taken from the header become the model's.
  if ((!isWhole || !input.features) && header.some(isUndecoded))
    throw refusal(`The table's header is not UTF-8. ${ENCODING_HINT}`)
  if (!isWhole) {
    const missing = [...names, ...keep].filter((name) => find(name) === undefined)
    throw refusal(`The table has no column ${listed(missing)}. Its header has ${listed(header)}.`)
  }
  return { positions, names, labelPosition, labelPositions, keptPositions }
}

/** The positions of the columns that hold numbers. */
export function numberPositions({ positions }: Columns, input: InputDescription): number[] {
  return positions.filter((_, feature) => !columnOf(input, feature).isText)
}
