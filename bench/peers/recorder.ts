// An evaluator that writes down what it is asked to do. The executor has by then turned a program's scales, constants
// and noise into integers and slots, so a peer needs to know nothing of those.

import type { CkksParameters } from '../../common/ckks/parameters.js'
import type { Ciphertext, EvaluationKey, Evaluator, Plaintext } from '../../engine/evaluator.js'

/** Values that repeat to fill the slots, and how to encode them. */
export interface Slots {
  readonly values: readonly number[]
  readonly scale: number
  readonly primes: number
}

/** Ciphertext 0 is the input, and each operation's result takes the next id. `primes` and `size` are the result's. */
export interface Operation extends Ciphertext {
  readonly op: Exclude<keyof Evaluator, 'parameters' | 'encode' | 'release'>
  readonly operands: readonly number[]
  readonly result: number
  readonly plaintexts?: readonly number[]
  /** An index into the key set. */
  readonly key?: number
  /** An integer, modulo each prime. */
  readonly residues?: readonly number[]
}

type Numbered<Value> = Value & { readonly id: number }
type Operand = Numbered<Ciphertext>
type Details = Pick<Operation, 'plaintexts' | 'key' | 'residues'>

export class Recorder implements Evaluator {
  readonly operations: Operation[] = []
  readonly plaintexts: Slots[] = []

  constructor(readonly parameters: CkksParameters) {}

  input(primes: number): Operand {
    return { id: 0, primes, size: 2 }
  }

  encode(values: Float64Array, scale: number, primes: number): Numbered<Plaintext> {
    return { id: this.plaintexts.push({ values: [...values], scale, primes }) - 1, primes }
  }

  add(left: Operand, right: Operand): Operand {
    return this.record('add', [left, right], left.size > right.size ? left : right)
  }

  addPlain(operand: Operand, plaintext: Numbered<Plaintext>): Operand {
    return this.record('addPlain', [operand], operand, { plaintexts: [plaintext.id] })
  }

  addInteger(operand: Operand, integer: bigint): Operand {
    return this.record('addInteger', [operand], operand, this.reduced(integer, operand))
  }

  multiplyInteger(operand: Operand, integer: bigint): Operand {
    return this.record('multiplyInteger', [operand], operand, this.reduced(integer, operand))
  }

  multiplyPlainSum(operands: readonly Operand[], plaintexts: readonly Numbered<Plaintext>[]): Operand {
    return this.record('multiplyPlainSum', operands, operands[0], {
      plaintexts: plaintexts.map(({ id }) => id),
    })
  }

  multiply(left: Operand, right: Operand): Operand {
    return this.record('multiply', [left, right], { ...left, size: 3 })
  }

  relinearize(operand: Operand, key: Numbered<EvaluationKey>): Operand {
    return this.record('relinearize', [operand], { ...operand, size: 2 }, { key: key.id })
  }

  rotate(operand: Operand, keys: readonly Numbered<EvaluationKey>[]): Operand[] {
    return keys.map(({ id }) => this.record('rotate', [operand], operand, { key: id }))
  }

  rescale(operand: Operand): Operand {
    return this.record('rescale', [operand], { ...operand, primes: operand.primes - 1 })
  }

  dropTo(operand: Operand, primes: number): Operand {
    return this.record('dropTo', [operand], { ...operand, primes })
  }

  /** A peer frees each value after its last use. */
  release(): void {}

  private record(
    op: Operation['op'],
    operands: readonly Operand[],
    { primes, size }: Ciphertext,
    details?: Details,
  ): Operand {
    const result = this.operations.length + 1
    this.operations.push({ op, operands: operands.map(({ id }) => id), result, primes, size, ...details })
    return { id: result, primes, size }
  }

  private reduced(integer: bigint, { primes }: Ciphertext): Details {
    const moduli = this.parameters.primes.slice(0, primes).map(BigInt)
    return { residues: moduli.map((prime) => Number(((integer % prime) + prime) % prime)) }
  }
}
