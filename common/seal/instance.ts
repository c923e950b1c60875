// The one way into node-seal. The surprises:
// - An uncaught error from it prints a source line of 1.4 MB, so every call goes through `run`.
// - It is built without C++ unwinding. After it runs out of memory, a pool's lock may stay held for ever, so the
//   instance is never entered again, not even to delete.
// - Its heap never shrinks. Each owner has an instance of its own, and the memory goes back when that is closed.
// - Its randomness is the platform's (`getRandomValues`), which seeds a new Blake2xb generator for each key and encryption.

import type { SEALLibrary } from 'node-seal/implementation/seal.js'
import { type Heap, loadLibrary } from '#platform/seal'
import { messageOf, VeilError } from '../errors.js'
import { free } from '../memory.js'

export type { CipherText } from 'node-seal/implementation/cipher-text.js'
export type { CKKSEncoder } from 'node-seal/implementation/ckks-encoder.js'
export type { Context } from 'node-seal/implementation/context.js'
export type { Decryptor } from 'node-seal/implementation/decryptor.js'
export type { Evaluator as SealEvaluator } from 'node-seal/implementation/evaluator.js'
export type { GaloisKeys } from 'node-seal/implementation/galois-keys.js'
export type { PlainText } from 'node-seal/implementation/plain-text.js'
export type { RelinKeys } from 'node-seal/implementation/relin-keys.js'

export type Pool = SEALLibrary['MemoryPoolHandle'] & { delete(): void }

export interface SealObject {
  readonly instance: { delete(): void }
  delete(): void
}

interface Saveable {
  readonly instance: { saveToArray(compression: SEALLibrary['ComprModeType']): unknown }
}

/** WebAssembly's addresses have 32 bits. */
export const HEAP_BYTES = 2 ** 32

export class SealInstance {
  private readonly objects = new Set<SealObject>()
  private readonly pools: { MemoryPoolHandleNew(clearOnDestruction: boolean): Pool }
  private unusable?: VeilError

  private constructor(
    readonly library: SEALLibrary,
    private readonly heap: Heap,
  ) {
    this.pools = library.MemoryPoolHandle.global.constructor
  }

  static async load(): Promise<SealInstance> {
    try {
      const { library, heap } = await loadLibrary()
      return new SealInstance(library, heap)
    } catch (error) {
      throw new VeilError('INTERNAL', `node-seal did not load: ${messageOf(error)}`)
    }
  }

  /** Runs calls into node-seal. Whatever they throw comes out as a `VeilError`. */
  run<Result>(calls: () => Result): Result {
    if (this.unusable) throw this.unusable
    try {
      return calls()
    } catch (error) {
      throw error instanceof VeilError ? error : this.translate(error)
    }
  }

  /** Keeps an object until it is freed or the instance is closed. */
  own<Owned extends SealObject>(object: Owned): Owned {
    this.objects.add(object)
    return object
  }

  /** Does nothing to an object that is already freed. */
  free(object: SealObject): void {
    if (!this.unusable && this.objects.delete(object)) this.run(() => object.delete())
  }

  borrow<Owned extends SealObject, Result>(object: Owned, use: (object: Owned) => Result): Result {
    try {
      return this.run(() => use(this.own(object)))
    } finally {
      this.free(object)
    }
  }

  /**
   * Lends a new memory pool, which returns its memory with the last object made from it. SEAL's global pool keeps
   * every block for reuse at that size alone, and a circuit that passes through 25 sizes would fill the heap.
   */
  withPool<Result>(use: (pool: Pool) => Result): Result {
    const pool = this.run(() => this.pools.MemoryPoolHandleNew(false))
    try {
      return this.run(() => use(pool))
    } finally {
      if (!this.unusable) pool.delete()
    }
  }

  /** Lends an object's uncompressed bytes, and then wipes them. */
  save<Result>(object: Saveable, read: (bytes: Uint8Array) => Result): Result {
    return this.run(() =>
      this.borrow(this.library.Vector(), (vector) => {
        vector.unsafeInject(object.instance.saveToArray(this.library.ComprModeType.none))
        vector.setType('Uint8Array')
        const bytes = vector.toArray() as Uint8Array
        try {
          return read(bytes)
        } finally {
          free(bytes.fill(0))
        }
      }),
    )
  }

  /** Makes the instance unusable, so that the garbage collector can take its whole heap. */
  close(): void {
    this.unusable ??= new VeilError('FAILED_PRECONDITION', 'This node-seal instance is closed.')
    for (const object of this.objects) {
      // Only takes the object off node-seal's list of finalizers, which would otherwise enter the heap later.
      object.instance.delete = () => {}
      object.delete()
    }
    this.objects.clear()
  }

  /** Closes, and zeroes the heap: loading and saving leave copies of secrets in memory that is merely freed. */
  wipe(): void {
    const heap = new Int32Array(this.heap.buffer)
    this.close()
    // Writing to the pages that were never used would only make them resident.
    for (let word = 0; word < heap.length; word++) if (heap[word] !== 0) heap[word] = 0
  }

  private translate(error: unknown): VeilError {
    // Calls that node-seal does not wrap throw the address of the C++ exception.
    const reason = messageOf(typeof error === 'number' ? this.library.Exception.safe(error) : error)
    const trapped = error instanceof Error && error.name === 'RuntimeError'
    if (reason.includes('bad_alloc')) {
      this.unusable = new VeilError(
        'RESOURCE_EXHAUSTED',
        `node-seal ran out of its ${HEAP_BYTES / 2 ** 30} GiB heap. The native evaluator has no such limit.`,
      )
      return this.unusable
    }
    const failure = new VeilError('INTERNAL', `node-seal failed: ${reason}`)
    if (trapped) this.unusable = failure
    return failure
  }
}
