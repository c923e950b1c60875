// The thread that runs main networks, one call at a time. ONNX Runtime blocks the thread that calls it.

import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { fromFloat16, toFloat16 } from '../../common/csps/float16.js'
import { featureCount } from '../../common/models/description.js'
import { type OnnxSession, openSession } from '../../common/onnx/runtime.js'
import { openRpc } from '../../common/rpc.js'

/** Memory shared with the main thread: a batch's frames and then its replies, in float16. */
const shared: Uint8Array = workerData
const sessions = new Map<string, OnnxSession>()
/** Shared by all batches, since each new buffer brings a full garbage collection nearer. */
let values = new Float32Array()

const networks = {
  async load(version: string, bytes: Uint8Array): Promise<void> {
    sessions.set(version, await openSession({ bytes }))
  },

  async unload(version: string): Promise<void> {
    await sessions.get(version)?.close()
    sessions.delete(version)
  },

  /** Replaces the frames in the shared memory by their replies. The shapes are of the whole batch. */
  async run(version: string, shape: number[], outputShape: number[]): Promise<void> {
    const count = featureCount(shape)
    if (values.length < count) values = new Float32Array(count)
    const data = fromFloat16(shared, values.subarray(0, count))
    const output = await (sessions.get(version) as OnnxSession).run({ data, shape })
    if (output.shape.join() !== outputShape.join()) {
      throw new Error(`The network gave ${output.shape.join(' × ')} in place of ${outputShape.join(' × ')}.`)
    }
    toFloat16(output.data, shared)
  },
}

export type NetworkCalls = typeof networks

const port = parentPort as MessagePort
openRpc(networks, {
  post: (message) => port.postMessage(message),
  listen: (hear) => port.on('message', hear),
})
