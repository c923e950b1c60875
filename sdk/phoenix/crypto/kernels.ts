import { KERNELS } from '../../../common/generated/wasm/kernels.js'

type Kernel = (...operands: number[]) => void

/** What assembly/index.ts exports. */
export interface Kernels {
  readonly memory: { readonly buffer: ArrayBuffer; grow(pages: number): void }
  readonly SEED: { readonly value: number }
  firstFree(): number
  readonly add: Kernel
  readonly drawErrors: Kernel
  readonly fillTwiddles: Kernel
  readonly fold: Kernel
  readonly forward: Kernel
  readonly gather: Kernel
  readonly inverse: Kernel
  readonly lift: Kernel
  readonly multiply: Kernel
  readonly nextUniform: Kernel
  readonly pack: Kernel
  readonly reduce: Kernel
  readonly round: Kernel
  readonly scale: Kernel
  readonly spread: Kernel
  readonly startUniform: Kernel
  readonly subtract: Kernel
  readonly sumRuns: Kernel
  readonly unpack: Kernel
  readonly widen: Kernel
}

// Node's types leave WebAssembly out.
declare const WebAssembly: {
  Module: new (binary: Uint8Array) => object
  Instance: new (module: object) => { exports: Kernels }
}

const PAGE_BYTES = 2 ** 16

let compiled: object | undefined

/**
 * Starts an instance with this much free memory. The memory never grows later, since that could leave copies of secrets
 * behind.
 */
export function startKernels(freeBytes: number): Kernels {
  compiled ??= new WebAssembly.Module(Uint8Array.from(atob(KERNELS), (character) => character.charCodeAt(0)))
  const kernels = new WebAssembly.Instance(compiled).exports
  kernels.memory.grow(Math.ceil(freeBytes / PAGE_BYTES))
  return kernels
}
