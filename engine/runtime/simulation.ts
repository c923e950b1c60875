import type { KeySpec } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import type { Ciphertext, EvaluationKey } from '../evaluator.js'
import { SimulatedEvaluator } from '../evaluators/simulated/index.js'
import { encryptionNoise } from '../evaluators/simulated/noise.js'
import type { Loops } from '../evaluators/simulated/slots.js'
import { gaussians, type RandomSource } from '../math/random.js'
import { Executor } from '../program/executor.js'
import { type Instruction, type Program, resultsOf, usedSlots } from '../program/program.js'
import type { Perturbations } from '../program/slots.js'
import { withTemporaries } from '../temporaries.js'
import { realNoise } from './result-noise.js'
import { zeroKeyIndex } from './zeros.js'

/** A program on `simulated`, which plays the client's part too. */
export class Simulation {
  readonly evaluator: SimulatedEvaluator
  private readonly executor: Executor

  constructor(
    private readonly program: Program,
    parameters: CkksParameters,
    private readonly keys: readonly KeySpec[],
    private readonly random: RandomSource,
    loops?: Loops,
  ) {
    this.evaluator = new SimulatedEvaluator(parameters, random, loops)
    this.executor = new Executor(this.evaluator, program, keys)
  }

  /** Runs the program on one period of each input ciphertext, and returns every slot of the result's, end to end. */
  slots(packed: readonly Float64Array[], perturbations: readonly Perturbations[] = []): Float64Array {
    return this.decrypted(this.run(packed, perturbations))
  }

  /** Like `slots`, with all the noise that a server adds to the result of a plan that has this description. */
  servedSlots(
    description: PhoenixDescription,
    packed: readonly Float64Array[],
    perturbations: readonly Perturbations[] = [],
  ): Float64Array {
    const { evaluator } = this
    const { primes, scale } = description.result
    const served = this.run(packed, perturbations).map((ciphertext, part) =>
      withTemporaries(evaluator, (keep) => {
        const noise = evaluator.encode(realNoise(description, part, this.random), scale, primes)
        const zero = keep(this.zero(description, keep(ciphertext), packed[0]))
        return evaluator.addPlain(keep(evaluator.add(ciphertext, zero)), noise)
      }),
    )
    return this.decrypted(served)
  }

  /** The noise of the encryption of zero that `Zeros` would make for this result. */
  private zero(description: PhoenixDescription, result: Ciphertext, input: Float64Array): Ciphertext {
    const { evaluator } = this
    const { encryption, packing, upload } = description
    const { primes } = result
    const spec = encryption.keys[zeroKeyIndex(description)] as KeySpec | undefined
    // The deviation of a slot's real part in a ternary polynomial, such as the secret or the zero's random factor.
    const ternary = Math.sqrt(encryption.ringDegree / 3)
    return withTemporaries(evaluator, (keep) => {
      const exact = keep(evaluator.multiplyInteger(result, 0n))
      if (spec && spec.primes > primes) return evaluator.refresh(exact, primes)
      if (spec) {
        // With no prime to divide by, the errors and the ternary factor stay, each multiplied by a secret.
        const deviation = Math.SQRT2 * ternary * Math.hypot(encryptionNoise(encryption), ternary)
        const products = gaussians(this.random, usedSlots(encryption)).map((draw) => draw * deviation)
        const [switched] = evaluator.rotate(exact, [{ spec: { ...spec, kind: 'rotation', step: 1 } }])
        return evaluator.addPlain(keep(switched), evaluator.encode(products, 1, primes))
      }
      const product = gaussians(this.random, input.length).map((draw, slot) => draw * ternary * input[slot])
      const scale = encryption.primes
        .slice(primes, upload.primes)
        .reduce((left, prime) => left / prime, packing.scale)
      return evaluator.addPlain(
        keep(evaluator.refresh(exact, primes)),
        evaluator.encode(product, scale, primes),
      )
    })
  }

  /** Decrypts the result's ciphertexts end to end, and releases them. */
  private decrypted(parts: readonly Ciphertext[]): Float64Array {
    const { evaluator } = this
    const { scale } = this.program.instructions[resultsOf(this.program)[0]]
    const count = usedSlots(evaluator.parameters)
    const slots = new Float64Array(parts.length * count)
    for (const [part, ciphertext] of parts.entries()) {
      slots.set(evaluator.decrypt(ciphertext, scale), part * count)
      evaluator.release(ciphertext)
    }
    return slots
  }

  private run(packed: readonly Float64Array[], perturbations: readonly Perturbations[]): Ciphertext[] {
    const { evaluator } = this
    const { instructions } = this.program
    const input = packed.map((part) =>
      evaluator.encrypt(part, instructions[0] as Instruction & { op: 'input' }),
    )
    const run = this.executor.execute(
      input,
      (index) => ({ spec: this.keys[index] }) as EvaluationKey,
      perturbations,
    )
    const sent: Ciphertext[] = []
    for (let answer: Ciphertext | undefined; ; ) {
      const { done, value } = run.next(answer)
      answer = undefined
      if (done) return value
      if (value.kind === 'send') sent.push(evaluator.dropTo(value.ciphertext, value.ciphertext.primes))
      if (value.kind === 'receive') {
        const kept = sent.shift() as Ciphertext
        answer = evaluator.refresh(kept, value.primes, value.cut)
        evaluator.release(kept)
      }
    }
  }
}
