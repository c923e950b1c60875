// `node dist/bench/native/operations.js [INSTRUCTIONS]` times the add-on's costly operations, on one thread and two.

import { randomBytes } from 'node:crypto'
import { digitCount, type KeyLevel, type SwitchingKeySpec } from '../../common/ckks/keys.js'
import { type CkksParameters, isPrime, MAX_PRIME_BITS } from '../../common/ckks/parameters.js'
import { digitBytes, freshBytes, SEED_BYTES } from '../../common/ckks/sizes.js'
import type { Ciphertext } from '../../engine/evaluator.js'
import type { InstructionSet } from '../../engine/evaluators/native/addon.js'
import { openNativeEvaluator } from '../../engine/evaluators/native/index.js'

const CASES = [
  { ringDegree: 2 ** 14, primes: 10, specialPrimes: 4 },
  { ringDegree: 2 ** 14, primes: 3, specialPrimes: 4 },
  { ringDegree: 2 ** 15, primes: 25, specialPrimes: 4 },
  { ringDegree: 2 ** 15, primes: 21, specialPrimes: 8 },
  { ringDegree: 2 ** 15, primes: 25, specialPrimes: 1 },
]
const STEPS = [1, 2, 3, 4]
const MILLISECONDS_EACH = 250

function parametersFor(ringDegree: number, { primes, specialPrimes }: KeyLevel): CkksParameters {
  const chain: number[] = []
  for (let candidate = 2 ** MAX_PRIME_BITS + 1; chain.length < primes + specialPrimes; ) {
    candidate -= 2 * ringDegree
    if (isPrime(candidate)) chain.unshift(candidate)
  }
  return { ringDegree, primes: chain.slice(0, -1), specialPrime: chain[chain.length - 1] }
}

/** A seed and rows of zeros, which will do since no operation's time depends on the residues. */
function blank(length: number): Uint8Array {
  return Buffer.concat([randomBytes(SEED_BYTES)], length)
}

async function measure({ ringDegree, ...level }: (typeof CASES)[number], threads: number) {
  const { primes } = level
  const parameters = parametersFor(ringDegree, level)
  const instructions = process.argv[2] as InstructionSet | undefined
  const evaluator = await openNativeEvaluator(parameters, { threads, instructions })
  const load = (spec: SwitchingKeySpec) =>
    evaluator.importKey(spec, Array(digitCount(spec)).fill(blank(digitBytes(parameters, spec))))
  const relinearization = load({ kind: 'relinearization', ...level })
  const rotations = STEPS.map((step) => load({ kind: 'rotation', step, ...level }))
  const shape = { primes, seedPrimes: primes, period: ringDegree / 2 }
  const input = evaluator.importFresh(blank(freshBytes(parameters, shape)), shape)
  const square = evaluator.multiply(input, input)

  /** Other load only ever adds time, so this is the fastest run, in milliseconds. */
  const fastest = (operation: (run: number) => Ciphertext[]): number => {
    let best = Number.POSITIVE_INFINITY
    for (let run = 0, end = performance.now() + MILLISECONDS_EACH; performance.now() < end; run++) {
      const start = performance.now()
      for (const result of operation(run)) evaluator.release(result)
      evaluator.finish?.()
      best = Math.min(best, performance.now() - start)
    }
    return Number(best.toPrecision(3))
  }
  const row = {
    key: `2^${Math.log2(ringDegree)}, ${primes} + ${level.specialPrimes}`,
    threads,
    multiply: fastest(() => [evaluator.multiply(input, input)]),
    rescale: fastest(() => [evaluator.rescale(input)]),
    relinearize: fastest(() => [evaluator.relinearize(square, relinearization)]),
    rotate: fastest((run) => evaluator.rotate(input, [rotations[run % STEPS.length]])),
    [`${STEPS.length} rotations`]: fastest(() => evaluator.rotate(input, rotations)),
  }
  evaluator.close()
  return row
}

const rows = []
for (const sizes of CASES) {
  for (const threads of [1, 2]) rows.push(await measure(sizes, threads))
}
console.table(rows)
