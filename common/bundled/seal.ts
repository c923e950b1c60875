// node-seal in a bundle. This build of it is given its compiled module, and is the only one that needs no `eval`.

import packed from 'packed:node-seal/seal_allows_wasm_cf_worker.wasm'
import start from 'node-seal/allows_wasm_cf_worker_es.js'
import type { SEALLibrary } from 'node-seal/implementation/seal.js'
import { takeHeap } from './seal-heap.js'
import { unpack } from './unpack.js'

export type Heap = WebAssembly.Memory

let compiled: Promise<WebAssembly.Module> | undefined

export async function loadLibrary(): Promise<{ library: SEALLibrary; heap: Heap }> {
  compiled ??= unpack(packed).then((binary) => WebAssembly.compile(binary))
  // `start` instantiates the module before its first await, so the heap taken next belongs to this instance.
  const starting = (start as unknown as (module: WebAssembly.Module) => Promise<SEALLibrary>)(await compiled)
  const heap = takeHeap()
  const library = await starting
  if (!heap) throw new Error('it has no heap')
  return { library, heap }
}
