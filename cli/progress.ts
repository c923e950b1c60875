import { Presets, SingleBar } from 'cli-progress'

export interface ProgressBar {
  /** Without a total, the bar shows the count alone. */
  update(done?: number, total?: number): void
  /** Moves on to other work. */
  relabel(label: string): void
  stop(): void
}

/** A bar on standard error that is erased when it stops, and silent off a terminal. */
export function progressBar(firstLabel: string): ProgressBar {
  let label = firstLabel
  const bar = new SingleBar(
    {
      format: (
        { barCompleteString = '', barIncompleteString = '', barsize = 0 },
        { progress },
        { done, total },
      ) => {
        if (!total) return `${label} ${done ?? '…'}`
        const filled = Math.round(progress * barsize)
        const drawn = barCompleteString.slice(0, filled) + barIncompleteString.slice(filled)
        return `${label} ${drawn} ${Math.floor(progress * 100)}%`
      },
      barsize: 30,
      clearOnComplete: true,
      linewrap: true,
    },
    Presets.shades_classic,
  )
  bar.start(1, 0, { done: 0 })
  return {
    update: (done, total) => bar.update(total ? (done ?? 0) / total : 0, { done, total }),
    relabel(next) {
      if (next === label) return
      label = next
      // The work may not yield to a timer, so this is drawn at once.
      bar.update(0, { done: undefined, total: undefined })
      if (process.stderr.isTTY) bar.render()
    },
    stop: () => bar.stop(),
  }
}
