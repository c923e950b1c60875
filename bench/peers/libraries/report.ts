// One plan's tables. In each cell a library has the setting that did best there.

import { leastBy } from '../../../engine/math/vectors.js'
import { duration, median, table } from '../../report.js'
import { ratioOf } from '../ratio.js'
import type { Duel } from './heat.js'

/** One setting of one library. */
export interface Heat {
  readonly library: string
  readonly description: string
  /** The verdict's duels, by the form of Veil that it met. */
  readonly verdicts: ReadonlyMap<string, Duel>
  readonly kernels: ReadonlyMap<string, Duel>
}

function cellOf(duel: Duel | undefined, veil: readonly number[]): string {
  return duel ? `${duration(median(duel.peer))}, ${ratioOf(duel.peer, veil)}` : '–'
}

function duelsOf(heats: readonly Heat[], part: 'verdicts' | 'kernels', row: string): Duel[] {
  return heats.flatMap((heat) => heat[part].get(row) ?? [])
}

/** Veil's time over all its turns, then each library's and how many times as fast Veil is. */
export function comparison(title: string, heats: readonly Heat[], part: 'verdicts' | 'kernels'): string {
  const libraries = [...new Set(heats.map(({ library }) => library))]
  const rows = [...new Set(heats.flatMap((heat) => [...heat[part].keys()]))].map((row) => {
    const veil = duelsOf(heats, part, row).flatMap((duel) => duel.veil)
    const cells = libraries.map((library) => {
      const own = heats.filter((heat) => heat.library === library)
      return cellOf(
        leastBy(duelsOf(own, part, row), (duel) => median(duel.peer)),
        veil,
      )
    })
    return [row, duration(median(veil)), ...cells]
  })
  return table([title, 'Veil', ...libraries], rows)
}

export function settingsTried(heats: readonly Heat[], forms: readonly string[]): string {
  const rows = heats.map(({ description, verdicts }) => [
    description,
    ...forms.map((form) => verdicts.get(form)).map((duel) => (duel ? duration(median(duel.peer)) : '–')),
  ])
  return table(['every setting', ...forms], rows)
}
