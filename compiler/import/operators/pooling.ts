import { type Cell, type Place, placed } from '../algebra.js'
import type { Tensor } from '../tensor.js'
import type { Call, Operators } from './call.js'
import { gather, sitesOf, type Window, windowsOf } from './windows.js'

/**
 * The greatest of each run, as a tournament in which each round is one tensor of max(a, b). `places` says where each
 * winner lies.
 */
export function maxima(call: Call, runs: readonly Cell[][], places: readonly Place[] = []): Cell[] {
  const { algebra } = call
  algebra.settle([...new Set(runs.flat())])
  let left = runs
  while (left.some((run) => run.length > 1)) {
    const channels = new Map<string, number>()
    const pairs = left.flatMap((run, output) =>
      Array.from({ length: run.length >> 1 }, (_, pair) => {
        const place = places[output]
        const name = `${place?.channel} ${pair}`
        if (!channels.has(name)) channels.set(name, algebra.newChannels(1))
        const own = place && { channel: channels.get(name) as number, site: place.site }
        return [placed(run[2 * pair], own), run[2 * pair + 1]]
      }),
    )
    const [a, b] = [0, 1].map(
      (side): Tensor => ({ shape: [pairs.length], cells: pairs.map((pair) => pair[side]) }),
    )
    const winners = Array.from(call.apply('max', a, b).cells).reverse()
    left = left.map((run) => [
      ...winners.splice(winners.length - (run.length >> 1)).reverse(),
      ...run.slice(run.length & ~1),
    ])
  }
  const winners = left.map(([winner], output) => placed(winner, places[output]))
  algebra.settle(winners)
  return winners
}

/** `combine` gets, for each output, the cells in its window, that window and its place. */
function pool(call: Call, combine: (runs: Cell[][], windows: Window[], places: Place[]) => Cell[]): Tensor {
  if (call.node.output.length > 1) throw new Error('it also gives indices. Export it without return_indices')
  const x = call.input(0)
  const [batch, channels, ...image] = x.shape
  const { shape, windows } = windowsOf(call, image, call.list('kernel_shape') ?? [])
  const sites = sitesOf(x, windows)
  const first = call.algebra.newChannels(batch * channels)
  const planes = [...new Array(batch * channels).keys()]
  const runs = planes.map((plane) => windows.map(({ pixels }) => gather(x, plane, 1, pixels)))
  const places = planes.flatMap((plane) => sites.map((site) => ({ channel: first + plane, site })))
  return {
    shape: [batch, channels, ...shape],
    cells: combine(
      runs.flat(),
      planes.flatMap(() => windows),
      places,
    ),
  }
}

export const POOLING: Operators = {
  MaxPool: (call) => pool(call, (runs, _windows, places) => maxima(call, runs, places)),
  AveragePool: (call) =>
    pool(call, (runs, windows, places) =>
      runs.map((run, output) => {
        const size = call.int('count_include_pad', 0) ? windows[output].paddedSize : run.length
        return call.algebra.dot(run, new Float64Array(run.length).fill(1 / size), places[output])
      }),
    ),
}
