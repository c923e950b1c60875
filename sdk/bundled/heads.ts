// In a bundle, ONNX Runtime runs in a thread: starting it takes longer than a page may stall. All heads share one.

import type { OnnxSession, SessionSource } from '../../common/onnx/runtime.js'
import { Thread } from '../threads/thread.js'
import { encoderScript } from './encoder-script.js'
import type { Operations } from './runtime-entry.js'

let shared: { thread: Thread<Operations>; sessions: number } | undefined

export async function openSession({ bytes, externalData }: SessionSource): Promise<OnnxSession> {
  if (!shared || shared.thread.hasEnded)
    shared = { thread: new Thread("head's", encoderScript()), sessions: 0 }
  const host = shared
  const { thread } = host
  const id = crypto.randomUUID()
  async function close(): Promise<void> {
    if (--host.sessions === 0) await thread.close()
    else {
      // The last head's closing may end the thread meanwhile, which closes this one too.
      await thread.call('close', id).catch((error) => (thread.hasEnded ? undefined : Promise.reject(error)))
    }
  }
  host.sessions++
  await thread.call('open', id, { bytes, externalData }).catch(async (error) => {
    await close()
    throw error
  })
  return { run: (input, output) => thread.call('run', id, input, output), close }
}
