// Loads node-seal and captures its WebAssembly memory, which it does not export and which must be wiped of secrets. Its
// bundle runs as a function that is given its own `WebAssembly`, so nothing global changes.

import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { compileFunction } from 'node:vm'
import type { SEALLibrary } from 'node-seal/implementation/seal.js'

/**
 * The build that allows "transparent" ciphertexts, such as a product with zero. Of its forms, this one is given its
 * compiled module, where the others decode it from text for each instance.
 */
const BUILD = 'node-seal/allows_wasm_cf_worker_umd.js'
const BINARY = 'node-seal/seal_allows_wasm_cf_worker.wasm'

export interface Heap {
  /** Replaced whenever the heap grows. */
  readonly buffer: ArrayBuffer
}

// Node's types leave WebAssembly out.
declare const WebAssembly: {
  Module: new (binary: Uint8Array) => object
  Instance: new (module: object, imports: object) => { exports: object }
  Memory: new () => Heap
}

const require = createRequire(import.meta.url)
let bundle: ReturnType<typeof compileFunction> | undefined
let compiled: object | undefined

export async function loadLibrary(): Promise<{ library: SEALLibrary; heap: Heap }> {
  const filename = require.resolve(BUILD)
  bundle ??= compileFunction(
    readFileSync(filename, 'utf8'),
    ['module', 'exports', 'require', '__filename', 'WebAssembly'],
    {
      filename,
    },
  )
  compiled ??= new WebAssembly.Module(readFileSync(require.resolve(BINARY)))
  let heap: Heap | undefined
  class Instance extends WebAssembly.Instance {
    constructor(module: object, imports: object) {
      super(module, imports)
      heap = Object.values(this.exports).find((value) => value instanceof WebAssembly.Memory)
    }
  }
  const module = { exports: {} as (compiled: object) => Promise<SEALLibrary> }
  bundle(module, module.exports, require, filename, { __proto__: WebAssembly, Instance })
  const library = await module.exports(compiled)
  if (!heap) throw new Error('it has no heap')
  return { library, heap }
}
