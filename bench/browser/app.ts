// The app that is measured: the same module in Node, and bundled in a page.

import type { ImageBytes, PhoenixModel, VeilClient } from 'veil-inference/sdk'

const TICK_MS = 4
const FRAMES = 2000

let client: VeilClient
let model: PhoenixModel
let seven: ImageBytes

export interface Timing {
  seconds: number
  /** The longest that a timer had to wait, which bounds this thread's longest task. */
  stallSeconds: number
  /** The longest task, where the platform times them, as Chromium does those over 50 ms. */
  taskSeconds?: number
}

const timesTasks = (PerformanceObserver as { supportedEntryTypes?: string[] }).supportedEntryTypes?.includes(
  'longtask',
)

async function timed(act: () => Promise<void>): Promise<Timing> {
  const started = performance.now()
  let [last, stall] = [started, 0]
  const tick = () => {
    stall = Math.max(stall, performance.now() - last)
    last = performance.now()
  }
  const tasks = [{ duration: 0 }]
  const observer = new PerformanceObserver((list) => tasks.push(...list.getEntries()))
  if (timesTasks) observer.observe({ type: 'longtask' as never })
  const timer = setInterval(tick, TICK_MS)
  await act().finally(() => clearInterval(timer))
  tick()
  // A task is reported only after it has ended.
  await new Promise((resolve) => setTimeout(resolve, TICK_MS))
  const longest = Math.max(...[...tasks, ...observer.takeRecords()].map(({ duration }) => duration))
  observer.disconnect()
  return {
    seconds: (last - started) / 1000,
    stallSeconds: stall / 1000,
    ...(timesTasks && { taskSeconds: longest / 1000 }),
  }
}

export const steps = {
  /** Loads the SDK, and makes and uploads keys. */
  open: (address: string, keyDir: string, pixels: number[]) =>
    timed(async () => {
      seven = { data: Uint8Array.from(pixels), width: 28, height: 28, channels: 1 }
      const { connect } = await import('veil-inference/sdk')
      client = await connect(address, { keyDir })
      model = await client.phoenix('mnist-phoenix')
    }),

  certify: () =>
    timed(async () => {
      if ((await model.certify(seven)).label !== '7') throw new Error('The digit was not certified as 7.')
    }),

  stream: (head: string) =>
    timed(async () => {
      const fast = await client.csps('mnist-csps-phase', { head })
      for await (const result of fast.predictStream(Array(FRAMES).fill(seven))) {
        if (result.status === 'error') throw new Error(result.message)
      }
    }),

  close: () => timed(() => client.close()),
}
