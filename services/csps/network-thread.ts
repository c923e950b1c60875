import { Worker } from 'node:worker_threads'
import { Mutex } from 'async-mutex'
import type { BirpcReturn } from 'birpc'
import { LRUCache } from 'lru-cache'
import { FLOAT16_BYTES } from '../../common/csps/float16.js'
import { MAX_FRAME_VALUES } from '../../common/csps/frames.js'
import { VeilError } from '../../common/errors.js'
import { featureCount } from '../../common/models/description.js'
import { packagePath } from '../../common/paths.js'
import { openRpc } from '../../common/rpc.js'
import type { MainNetwork } from './model.js'
import type { NetworkCalls } from './worker.js'

/** Bounds a thread's memory as versions come and go. The least recently used network is unloaded. */
const MAX_LOADED_NETWORKS = 16

interface Running {
  readonly worker: Worker
  readonly networks: BirpcReturn<NetworkCalls, object>
  /**
   * Memory shared with the thread, for a batch's frames and replies, which a message would copy four times. No batch is
   * larger than the largest frame.
   */
  readonly shared: Uint8Array
  /** The loaded versions, as both keys and values. */
  readonly loaded: LRUCache<string, string>
}

/** One worker thread. It starts with its first job, and again with the first job after it has died. */
export class NetworkThread {
  /** How many jobs are running or waiting. */
  load = 0
  private readonly turns = new Mutex()
  private running?: Running
  private isClosed = false

  /** Takes a batch of checked frames, and gives their replies end to end. */
  async run(model: MainNetwork, frames: readonly Uint8Array[]): Promise<Uint8Array> {
    this.load++
    const release = await this.turns.acquire()
    try {
      return await this.post(model, frames)
    } catch (error) {
      // WebAssembly that has aborted cannot be trusted with the next job.
      await this.stop()
      throw error
    } finally {
      this.load--
      release()
    }
  }

  /**
   * Ends the thread, between two jobs, if it holds a version that is not among these. WebAssembly's memory never
   * shrinks, so unloading would free nothing.
   */
  retain(versions: ReadonlySet<string>): void {
    void this.turns.runExclusive(async () => {
      if (this.running?.loaded.find((version) => !versions.has(version))) await this.stop()
    })
  }

  close(): Promise<void> {
    this.isClosed = true
    return this.stop()
  }

  private async post(
    { description, network }: MainNetwork,
    frames: readonly Uint8Array[],
  ): Promise<Uint8Array> {
    if (this.isClosed) throw new VeilError('UNAVAILABLE', 'The server is stopping.')
    if (!this.running || this.running.networks.$closed) this.running = start()
    const { networks, shared, loaded } = this.running
    const { version, input, outputShape } = description
    if (!loaded.get(version)) {
      if (loaded.size === loaded.max) await networks.unload(loaded.pop() as string)
      await networks.load(version, network)
      loaded.set(version, version)
    }
    const batchOf = (shape: readonly number[]) => [frames.length, ...shape]
    for (const [index, frame] of frames.entries()) shared.set(frame, index * frame.length)
    await networks.run(version, batchOf(input.shape), batchOf(outputShape))
    return shared.slice(0, FLOAT16_BYTES * featureCount(batchOf(outputShape)))
  }

  private async stop(): Promise<void> {
    const worker = this.running?.worker
    this.running = undefined
    await worker?.terminate()
  }
}

function start(): Running {
  const shared = new Uint8Array(new SharedArrayBuffer(FLOAT16_BYTES * MAX_FRAME_VALUES))
  const worker = new Worker(packagePath('dist/services/csps/worker.js'), { execArgv: [], workerData: shared })
  const networks = openRpc<NetworkCalls>(
    {},
    {
      post: (message) => worker.postMessage(message),
      listen: (hear) => worker.on('message', hear),
    },
  )
  worker.on('error', (error) => networks.$close(error))
  worker.on('exit', (status) => networks.$close(new Error(`The worker thread ended with status ${status}.`)))
  return { worker, networks, shared, loaded: new LRUCache({ max: MAX_LOADED_NETWORKS }) }
}
