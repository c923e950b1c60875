import type { Script } from '../threads/worker.js'

/** The script of the encoder's thread. CSPS heads run from it too, so that a bundle holds ONNX Runtime once. */
export async function encoderScript(): Promise<Script> {
  return { text: (await import('script:sdk/bundled/runtime-entry.ts')).default }
}
