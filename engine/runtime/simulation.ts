import type { KeySpec } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import type { Ciphertext, EvaluationKey } from '../evaluator.js'
import { SimulatedEvaluator } from '../evaluators/simulated/index.js'
import type { Loops } from '../evaluators/simulated/slots.js'
import type { RandomSource } from '../math/random.js'
import { Executor } from '../program/executor.js'
import { type Instruction, type Program, resultsOf, usedSlots } from '../program/program.js'
import type { Perturbations } from '../program/slots.js'

/** A program on `simulated`, which plays the client's part too. */
export class Simulation {
  readonly evaluator: SimulatedEvaluator
  private readonly executor: Executor

  constructor(
    private readonly program: Program,
    parameters: CkksParameters,
    private readonly keys: readonly KeySpec[],
    random: RandomSource,
    loops?: Loops,
  ) {
    this.evaluator = new SimulatedEvaluator(parameters, random, loops)
    this.executor = new Executor(this.evaluator, program, keys)
  }

  /** From one period of each of the input's ciphertexts to every slot of the result's, end to end. */
  slots(packed: readonly Float64Array[], perturbations: readonly Perturbations[] = []): Float64Array {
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
      if (done) {
        const { scale } = instructions[resultsOf(this.program)[0]]
        const count = usedSlots(evaluator.parameters)
        const slots = new Float64Array(value.length * count)
        for (const [part, ciphertext] of value.entries()) {
          slots.set(evaluator.decrypt(ciphertext, scale), part * count)
          evaluator.release(ciphertext)
        }
        return slots
      }
      if (value.kind === 'send') sent.push(evaluator.dropTo(value.ciphertext, value.ciphertext.primes))
      if (value.kind === 'receive') {
        const kept = sent.shift() as Ciphertext
        answer = evaluator.refresh(kept, value.primes)
        evaluator.release(kept)
      }
    }
  }
}
