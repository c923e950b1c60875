// The worker process. Computing has a thread of its own. This one moves bytes meanwhile, a socket's buffer at a time,
// and stays free to hear of the server's death.

import { constants, getPriority, setPriority } from 'node:os'
import { Worker } from 'node:worker_threads'
import { messageOf } from '../../../common/errors.js'
import { collectBuffers } from '../../garbage.js'
import type { WorkerSettings } from './protocol.js'

const settings: WorkerSettings = JSON.parse(process.argv[2])
// Linux keeps a priority for each thread, and those that start after this inherit it.
setPriority(Math.min(getPriority() + settings.nice, constants.priority.PRIORITY_LOW))
const thread = new Worker(new URL('./thread.js', import.meta.url), { workerData: settings })

process.on('message', (message) => {
  thread.postMessage(message)
  // Free the message's buffers. A ciphertext dies young, but a model takes so long to arrive that only a full
  // collection finds it.
  for (const which of ['young', 'all'] as const) setImmediate(collectBuffers, which)
})
thread.on('message', (message) => process.send?.(message, undefined, {}, () => {}))
thread.on('error', (error) => {
  console.error(messageOf(error))
  process.exit(1)
})

// Kill the process outright: it holds nothing worth saving, and `exit` would wait for the thread to leave native code.
const die = () => process.kill(process.pid, 'SIGKILL')
process.on('disconnect', die)
// If the server died while this module was loading, the `disconnect` event has already been missed.
if (!process.connected) die()
// Ignore these: Ctrl-C and a service manager's signals reach the whole process group, and the server has calls to
// finish.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {})
