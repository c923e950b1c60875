// Collects dead buffers early. V8 lets up to 64 MB of them pile up in each thread, and keys and ciphertexts are copied
// several times on their way, by libraries whose copies `free` cannot reach.

import { getHeapStatistics, setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'

const MAX_GARBAGE_BYTES = { young: 6e6, all: 16e6 }

// V8 counts buffers as growth of the heap. With the little room that it leaves a small one, a stream of ciphertexts would
// have it mark the whole heap several times a second.
setFlagsFromString('--heap-growing-percent=100')
setFlagsFromString('--expose-gc')
/** V8 makes a full collection when it is given no argument. */
const collect: (options?: { type: 'minor' }) => void = runInNewContext('gc')

/** For each kind of collection, the least that was held since the last one. */
const leastBytes = { young: 0, all: 0 }

/**
 * Collects if this thread's buffers have grown by a few megabytes. A `young` collection takes about a millisecond, and
 * finds the buffers that died soon after they were made. One of `all` takes time in proportion to the heap.
 */
export function collectBuffers(which: 'young' | 'all'): void {
  const held = getHeapStatistics().external_memory
  leastBytes[which] = Math.min(leastBytes[which], held)
  if (held < leastBytes[which] + MAX_GARBAGE_BYTES[which]) return
  if (which === 'young') collect({ type: 'minor' })
  else collect()
  leastBytes[which] = held
}
