import { duration, median } from '../report.js'

/** Formats the median time, with the least and the most. */
export function timeOf(seconds: readonly number[]): string {
  const range = [Math.min(...seconds), Math.max(...seconds)].map(duration).join(' to ')
  return `${duration(median(seconds))} (${seconds.length > 1 ? range : 'once'})`
}

/** How many times as fast Veil is. It divides the medians as they are printed, so that a reader can check it. */
export function ratioOf(peer: readonly number[], veil: readonly number[]): string {
  const [theirs, ours] = [peer, veil].map((seconds) => Number(median(seconds).toPrecision(3)))
  return `${Number((theirs / ours).toPrecision(3))}×`
}
