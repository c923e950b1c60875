// Reads the labels of a model with several outputs: the tags that apply, or a value for each target.

import { refusal, type VeilError } from '../../common/errors.js'
import type { Sample } from './sample.js'
import { listed, positionsOf } from './table/names.js'

/** Between the tags that one cell lists. */
export const TAG_SEPARATOR = ';'

const HOW_TO_GIVE =
  'Give a table with a column of 0 and 1 named for each tag, or a "label" column that lists tags with ' +
  `"${TAG_SEPARATOR}" between them, or an .npz whose labels have a column for each tag.`

/** The positions of the tags that apply, in ascending order. */
export function tagsIn({ label, labelRow }: Sample, tags: readonly string[]): number[] | VeilError {
  if (labelRow) {
    if (labelRow.length !== tags.length)
      return refusal(
        `It has ${labelRow.length} labels, and the model has ${tags.length} tags. ${HOW_TO_GIVE}`,
      )
    const odd = labelRow.findIndex((value) => value !== 0 && value !== 1)
    if (odd >= 0) return refusal(`Its label for the tag ${listed([tags[odd]])} is neither 0 nor 1.`)
    return labelRow.flatMap((value, tag) => (value ? [tag] : []))
  }
  if (label === undefined) return refusal(`It has no tags. ${HOW_TO_GIVE}`)
  const cell = String(label)
  const names = tags.includes(cell) ? [cell] : cell.split(TAG_SEPARATOR).map((name) => name.trim())
  const named = names.filter(Boolean).map((name) => ({ name, positions: positionsOf(name, tags) }))
  const unknown = named.find(({ positions }) => positions.length !== 1)
  if (unknown) {
    return refusal(
      `Its tag ${listed([unknown.name])} is not one of the model's, ${listed(tags)}. Compile with --labels to name them. ${HOW_TO_GIVE}`,
    )
  }
  return [...tags.keys()].filter((tag) => named.some(({ positions }) => positions[0] === tag))
}

export function targetsIn(labelRow: readonly number[], targets: number): readonly number[] | VeilError {
  if (labelRow.length !== targets)
    return refusal(`It has ${labelRow.length} labels, and the model gives ${targets} values.`)
  const odd = labelRow.findIndex((value) => !Number.isFinite(value))
  return odd < 0 ? labelRow : refusal(`Its label for target ${odd} is not a number.`)
}
