import { availableParallelism } from 'node:os'
import { parentPort, Worker } from 'node:worker_threads'
import { messageOf } from '../../common/errors.js'
import type { Parent, Script, WorkerEvents, WorkerHandle } from '../threads/worker.js'

/**
 * The size of a thread's young heap. The SDK's large arrays lie outside it, so the usual 48 MB would hold only garbage.
 */
const YOUNG_HEAP_MB = 3

export const CORES = availableParallelism()

export function startWorker(script: Script, { onMessage, onEnd }: WorkerEvents): WorkerHandle {
  const options = {
    // The app's own flags, such as --input-type or a loader, may not apply to a thread.
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: script.youngHeapMb ?? YOUNG_HEAP_MB },
  }
  const worker =
    'path' in script ? new Worker(script.path, options) : new Worker(script.text, { ...options, eval: true })
  worker.on('message', onMessage)
  worker.on('error', (error) => onEnd(messageOf(error)))
  worker.on('exit', () => onEnd('It stopped.'))
  return {
    post: (message, transfer) => worker.postMessage(message, transfer),
    hold: (isHeld) => (isHeld ? worker.ref() : worker.unref()),
    terminate: async () => void (await worker.terminate()),
  }
}

export const parent: Parent = {
  post: (message, transfer) => parentPort?.postMessage(message, transfer),
  listen: (receive) => void parentPort?.on('message', receive),
}
