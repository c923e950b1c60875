import type { Parent, Script, WorkerEvents, WorkerHandle } from '../threads/worker.js'

const BLOCKED = "It did not start. The page's Content-Security-Policy must allow `worker-src blob:`."

export const CORES = globalThis.navigator?.hardwareConcurrency ?? 1

/**
 * Starts a worker. An embedded script is loaded from a blob URL, since bundlers do not agree on how to emit a worker's
 * file.
 */
export function startWorker(script: Script, { onMessage, onEnd }: WorkerEvents): WorkerHandle {
  const url =
    'path' in script ? script.path : URL.createObjectURL(new Blob([script.text], { type: 'text/javascript' }))
  const worker = new Worker(url)
  worker.onmessage = ({ data }) => onMessage(data)
  worker.onerror = (event) => {
    event.preventDefault()
    onEnd(event.message || BLOCKED)
  }
  return {
    post: (message, transfer) => worker.postMessage(message, transfer),
    hold() {},
    async terminate() {
      worker.terminate()
      URL.revokeObjectURL(url)
    },
  }
}

export const parent: Parent = {
  post: (message, transfer) => postMessage(message, { transfer }),
  listen: (receive) => addEventListener('message', ({ data }) => receive(data)),
}
