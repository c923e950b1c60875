// The client's kernels, in AssemblyScript. `npm run generate` compiles them, and ../kernels.ts loads them.
//
// A row is 32-bit residues under a prime of at most 30 bits, and its length is a power of two from 16. A polynomial is
// signed 64-bit coefficients. The kernels run in constant time: only public values (lengths, addresses, primes and
// seeds) decide a branch or an address, or are divided.

export { drawErrors, lift, round, spread, widen } from './coefficients'
export { fillTwiddles, forward, inverse } from './ntt'
export { pack, unpack } from './packing'
export { add, fold, gather, multiply, reduce, scale, subtract, sumRuns } from './rows'
export { nextUniform, SEED, startUniform } from './uniform'

/** Memory from here on is the caller's. */
export function firstFree(): u32 {
  return u32(__heap_base)
}
