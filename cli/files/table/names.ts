// Names of columns and classes, as people type them.

import { exportedName } from '../../../common/models/names.js'

/**
 * The form in which names are compared. It ignores letter case, whether spaces, hyphens or underscores join the words,
 * and the # that numpy.savetxt puts before the first.
 */
export function nameKey(name: string): string {
  return name
    .normalize('NFKC')
    .trim()
    .toLowerCase()
    .replace(/^#\s*(?=\S)/, '')
    .replace(/(?<=.)[\s_-]+/g, '_')
}

/** The positions of `wanted` among `names`, preferring those spelled exactly so. */
export function positionsOf(wanted: string, names: readonly string[], keys?: readonly string[]): number[] {
  const [list, target] = names.includes(wanted)
    ? [names, wanted]
    : [keys ?? names.map(nameKey), nameKey(wanted)]
  return [...list.keys()].filter((position) => list[position] === target)
}

/** The keys of the features that a column of this name may be: its own, and the one that a converter gave it. */
export function columnKeys(name: string): string[] {
  return [nameKey(name), nameKey(exportedName(name))]
}

/** The positions of a model's feature among a table's columns. */
export function positionsOfFeature(
  feature: string,
  columns: readonly string[],
  keys?: readonly string[],
): number[] {
  const positions = positionsOf(feature, columns, keys)
  return positions.length > 0 ? positions : positionsOf(feature, columns.map(exportedName))
}

/** Lists names for a message. They are quoted, so that none can pass for part of the message, and cut short. */
export function listed(names: readonly string[]): string {
  const shown = names.slice(0, 12).map((name) => JSON.stringify(name.slice(0, 64)))
  return [...shown, ...(names.length > shown.length ? ['…'] : [])].join(', ')
}
