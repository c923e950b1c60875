// One stream's rate against the same two networks called directly.
//
// The baseline is the main network and then the head, on one thread of the same ONNX Runtime, on a ready-made
// float32 batch of whichever size runs fastest. It has no secrets, transforms, checks, float16, softmax or gRPC.
// The stream has all of those, and a second process; the ratio by CPU time charges it for both processes.

import { featureCount } from '../../common/models/description.js'
import { readOnnxFile } from '../../common/onnx/file.js'
import { type FloatTensor, type OnnxSession, openSession } from '../../common/onnx/runtime.js'
import { type Subject, streamDigits } from './subject.js'
import { cpuSeconds } from './usage.js'

const BARE_BATCHES = [1, 8, 32, 128]
/** The two sides take turns, so that a change in the machine's load falls on both. */
const ROUNDS = 3
/** After this many frames V8 has recompiled the hottest JavaScript and WebAssembly. The rest takes about 20,000. */
const WARM_UP_FRAMES = 3000
/** Warm-up also ends after this long, since a larger model gets as hot on fewer frames. */
const WARM_UP_SECONDS = 4

export interface Rate {
  readonly perSecond: number
  readonly perCpuSecond: number
  /** The CPU time that this process alone spends on a frame. */
  readonly clientSeconds: number
}

export interface Rates {
  readonly stream: Rate
  readonly bare: Rate
  /** What a client with no server would do: the head, called directly. */
  readonly headOnly: Rate
  readonly batch: number
}

/** Runs until the clock passes `deadline`, and returns how many frames it did. */
type Work = (deadline: number) => Promise<number>

class Meter {
  private frames = 0
  private seconds = 0
  private clientCpu = 0
  private serverCpu = 0

  constructor(
    private readonly work: Work,
    private readonly serverPid?: number,
  ) {}

  async run(seconds: number): Promise<Rate> {
    const serverCpu = () => (this.serverPid ? cpuSeconds(this.serverPid) : 0)
    const [started, client, server] = [performance.now(), cpuSeconds(process.pid), serverCpu()]
    this.frames += await this.work(started + 1000 * seconds)
    this.seconds += (performance.now() - started) / 1000
    this.clientCpu += cpuSeconds(process.pid) - client
    this.serverCpu += serverCpu() - server
    return this.rate
  }

  get rate(): Rate {
    const { frames, seconds, clientCpu, serverCpu } = this
    return {
      perSecond: frames / seconds,
      perCpuSecond: frames / (clientCpu + serverCpu),
      clientSeconds: clientCpu / frames,
    }
  }
}

/** Runs the networks in a chain, on one batch of digits again and again. */
function directWork(
  networks: OnnxSession[],
  frameShape: readonly number[],
  batch: number,
  { digits }: Subject,
): Work {
  const data = new Float32Array(batch * featureCount(frameShape))
  for (let at = 0, n = 0; at < data.length; at += digits[0].length) data.set(digits[n++ % digits.length], at)
  return async (deadline) => {
    let frames = 0
    for (; performance.now() < deadline; frames += batch) {
      let tensor: FloatTensor = { data, shape: [batch, ...frameShape] }
      for (const network of networks) tensor = await network.run(tensor)
    }
    return frames
  }
}

export async function compareRates(subject: Subject, seconds: number): Promise<Rates> {
  const { input, outputShape } = subject.model.description
  const main = await openSession(await readOnnxFile(subject.network))
  const head = await openSession(await readOnnxFile(subject.head))

  const bareWork = (batch: number) => directWork([main, head], input.shape, batch, subject)
  const streamWork: Work = async (deadline) => {
    let frames = 0
    for await (const done of streamDigits(subject, () => performance.now() < deadline)) frames = done
    return frames
  }

  for (const work of [bareWork(BARE_BATCHES[1]), streamWork]) {
    const end = performance.now() + 1000 * WARM_UP_SECONDS
    for (let frames = 0; frames < WARM_UP_FRAMES && performance.now() < end; )
      frames += await work(performance.now() + 500)
  }

  let best = { batch: 0, perCpuSecond: 0 }
  for (const batch of BARE_BATCHES) {
    const { perCpuSecond } = await new Meter(bareWork(batch)).run(seconds / 2)
    if (perCpuSecond > best.perCpuSecond) best = { batch, perCpuSecond }
  }
  const bare = new Meter(bareWork(best.batch))
  const stream = new Meter(streamWork, subject.serverPid)
  const headOnly = new Meter(directWork([head], outputShape, best.batch, subject))
  for (let round = 0; round < ROUNDS; round++) {
    for (const meter of [bare, stream]) await meter.run(seconds)
    await headOnly.run(seconds / 2)
  }

  await Promise.all([main.close(), head.close()])
  return { stream: stream.rate, bare: bare.rate, headOnly: headOnly.rate, batch: best.batch }
}
