import packed from 'packed:onnxruntime-web/ort-wasm-simd-threaded.wasm'
import { env } from 'onnxruntime-web'
import { unpack } from '../../common/bundled/unpack.js'
import { VeilError } from '../../common/errors.js'
import {
  type FloatTensor,
  type OnnxSession,
  openSession,
  type SessionSource,
} from '../../common/onnx/runtime.js'
import { encoderOperations } from '../encoder/operations.js'
import { serve } from '../threads/serve.js'

const sessions = new Map<string, OnnxSession>()
const ready = unpack(packed).then((binary) => {
  env.wasm.wasmBinary = binary
})

async function withRuntime<Opened>(open: () => Promise<Opened>): Promise<Opened> {
  await ready
  const opened = await open()
  // The binary has been compiled, so its bytes can be collected.
  env.wasm.wasmBinary = undefined
  return opened
}

const operations = {
  ...encoderOperations,
  openEncoder: (file: Uint8Array, title: string) =>
    withRuntime(() => encoderOperations.openEncoder(file, title)),
  async open(id: string, source: SessionSource): Promise<void> {
    sessions.set(id, await withRuntime(() => openSession(source)))
  },
  async run(id: string, input: FloatTensor, output?: string): Promise<FloatTensor> {
    const session = sessions.get(id)
    if (!session) throw new VeilError('CANCELLED', 'The model is closed.')
    return session.run(input, output).finally(() => input.data.fill(0))
  },
  async close(id: string): Promise<void> {
    const session = sessions.get(id)
    sessions.delete(id)
    await session?.close()
  },
}

export type Operations = typeof operations

serve(operations)
