// Records a circuit's fixed-point operations, with exact scales and matching levels. An operation that is asked for
// twice is recorded once, so circuits share work without knowing of each other.
//
// A value is at the *base scale*, about one prime, or at a *product's scale*, about two, until it is rescaled. Key
// switching adds noise of some 2¹⁷, so circuits rotate products, where that is negligible, and rescale as late as they
// can.

import type { CkksParameters } from '../../common/ckks/parameters.js'
import type { ResultLayout } from '../../common/models/description.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import {
  baseScale,
  type Constant,
  type Instruction,
  type NoiseSlots,
  type Program,
  type Stage,
  usedSlots,
} from '../../engine/program/program.js'
import { periodOfValues } from '../../engine/program/slots.js'
import { isSameScale } from '../../engine/program/validate.js'

type Signature = Pick<Instruction, 'operands' | 'primes' | 'scale' | 'stage'>
type Without<Each, Fields extends PropertyKey> = Each extends unknown ? Omit<Each, Fields> : never

/** What an operation does. A key switch has no key yet, and a rotation may take several. */
export type Action =
  | Without<Exclude<Instruction, { key: number }>, keyof Signature>
  /** `mask` is a constant by which `cutRefreshes` multiplies the answer. */
  | { op: 'receive'; mask: number }
  /**
   * The imaginary part of what a `receive` gave, which itself then stands for the real part. `cutRefreshes` expands it.
   */
  | { op: 'imaginaryPart' }
  | { op: 'relinearize' }
  | { op: 'conjugate' }
  | { op: 'rotate'; step: number }

/** Operands are ids, so that operations can be moved. */
export type Operation = Action & Signature & { readonly id: number }

/** A program before its keys are chosen. Its `results` are ids too. */
export type Circuit = Omit<Program, 'instructions'> & {
  readonly operations: readonly Operation[]
  /** How to read the last of its results, if that is the range guard. */
  readonly guard?: ResultLayout['guard']
}

export interface Value {
  readonly id: number
  readonly primes: number
  readonly scale: number
  /** Whether it has three polynomials, as between a multiplication and its relinearisation. */
  readonly isQuadratic: boolean
}

/** Numbers things in the order in which they first come. */
class Table<Item> {
  readonly items: Item[] = []
  private readonly positions = new Map<unknown, number>()

  positionOf(item: Item, identity: unknown): number {
    if (!this.positions.has(identity)) this.positions.set(identity, this.items.push(item) - 1)
    return this.positions.get(identity) as number
  }
}

export class Assembler {
  /** The stage that is recorded with each operation from now on. */
  stage: Stage = 'first layer'
  private readonly operations = new Table<Action & Signature>()
  private readonly arrays = new Table<ArrayBufferView>()
  private readonly constants = new Table<Constant>()
  private readonly noise = new Table<NoiseSlots>()

  /** With several rows side by side, a circuit is written for one of them, and runs on all. `keyedSteps` are the rotations that have a key, where the keys are fixed. */
  constructor(
    private readonly parameters: CkksParameters,
    private readonly rows = 1,
    readonly keyedSteps: readonly number[] = [],
  ) {}

  /** Returns the circuit, without the operations that its results do not need. */
  finish(results: readonly Value[], smoothing: Circuit['smoothing']): Circuit {
    const needed = new Set(results.map(({ id }) => id))
    const operations = this.operations.items.map((operation, id) => ({ ...operation, id }))
    for (const { id, operands } of operations.toReversed()) {
      if (needed.has(id)) for (const operand of operands) needed.add(operand)
    }
    return {
      ...(this.rows > 1 && { rows: this.rows }),
      constants: this.constants.items,
      ...(smoothing && { smoothing }),
      ...(results.length > 1 && { results: results.map(({ id }) => id) }),
      noise: this.noise.items,
      operations: operations.filter(({ id, op }) => needed.has(id) || op === 'input'),
    }
  }

  /** The period of all that is recorded so far, in one row's slots. */
  period(): number {
    const { operations, constants, noise, rows } = this
    const written = { instructions: operations.items, constants: constants.items, noise: noise.items, rows }
    return periodOfValues(written, usedSlots(this.parameters, rows))
  }

  /** The prime by which a value at this many primes is rescaled. */
  lastPrime(primes: number): number {
    return this.parameters.primes[primes - 1]
  }

  /** The scale that becomes the base scale exactly when it is rescaled from this many primes. */
  productScale(primes: number): number {
    return baseScale(this.parameters) * this.lastPrime(primes)
  }

  /** Declares the input's next ciphertext. */
  input(primes: number, scale: number, period: number): Value {
    const operation = {
      op: 'input',
      period,
      operands: [],
      primes,
      scale,
      stage: this.stage,
    } satisfies Action & Signature
    return { id: this.operations.positionOf(operation, operation), primes, scale, isQuadratic: false }
  }

  add(left: Value, right: Value): Value {
    if (!isSameScale(left.scale, right.scale)) throw new Error('The scales of a sum differ.')
    return this.write({ op: 'add' }, this.aligned(left, right), {
      isQuadratic: left.isQuadratic || right.isQuadratic,
    })
  }

  addNumber(value: Value, number: number): Value {
    return this.write({ op: 'addNumber', number }, [value])
  }

  addConstant(value: Value, constant: Constant): Value {
    return this.write({ op: 'addConstant', constant: this.positionIn(this.constants, constant) }, [value])
  }

  addNoise(value: Value, noise: NoiseSlots): Value {
    return this.write({ op: 'addNoise', noise: this.positionIn(this.noise, noise) }, [value])
  }

  /** value × number, at `scale`. The number keeps as many bits as the scale gains. */
  multiplyNumber(value: Value, number: number, scale = this.productScale(value.primes)): Value {
    return this.write({ op: 'multiplyNumber', number }, [value], { scale })
  }

  multiplyConstant(value: Value, constant: Constant, scale = this.productScale(value.primes)): Value {
    const action = { op: 'multiplyConstant', constant: this.positionIn(this.constants, constant) } as const
    return this.write(action, [value], { scale })
  }

  /**
   * Multiplies by i and −i in alternate slots, which spends no level. A rotation by an odd number of slots swaps the
   * two, so it takes the sign that becomes the right one once the value is rotated by `later`.
   */
  multiplyI(value: Value, later = 0): Value {
    const product = this.write({ op: 'multiplyI' }, [value])
    return (later * this.rows) % 2 ? this.negate(product) : product
  }

  negate(value: Value): Value {
    return this.multiplyNumber(value, -1, value.scale)
  }

  /** Σ values[b] × diagonal `first` + `offsets[b]`. The values share their scale and primes. */
  multiplyDiagonals(
    values: readonly Value[],
    diagonals: Constant,
    first: number,
    offsets: readonly number[],
  ): Value {
    const constant = this.positionIn(this.constants, diagonals)
    return this.write({ op: 'multiplyDiagonals', constant, first, offsets: [...offsets] }, values, {
      scale: this.productScale(values[0].primes),
    })
  }

  /** Multiplies without relinearising, so that a sum of products pays for one relinearisation. */
  tensor(left: Value, right: Value): Value {
    const scale = left.scale * right.scale
    return this.write({ op: 'multiply' }, this.aligned(left, right), { scale, isQuadratic: true })
  }

  multiply(left: Value, right: Value): Value {
    return this.relinearize(this.tensor(left, right))
  }

  relinearize(value: Value): Value {
    return value.isQuadratic ? this.write({ op: 'relinearize' }, [value], { isQuadratic: false }) : value
  }

  rotate(value: Value, step: number): Value {
    return step === 0 ? value : this.write({ op: 'rotate', step: step * this.rows }, [value])
  }

  conjugate(value: Value): Value {
    return this.write({ op: 'conjugate' }, [value])
  }

  /**
   * Rescales down to the base scale, at a level for each prime of scale. A value that is already there is returned as
   * it is.
   */
  rescale(value: Value): Value {
    if (!this.isProduct(value)) return value
    const divided = { primes: value.primes - 1, scale: value.scale / this.lastPrime(value.primes) }
    return this.rescale(this.write({ op: 'rescale' }, [this.relinearize(value)], divided))
  }

  /** Raises a value to a product's scale, where it bears rotations, for one level. A product is returned as it is. */
  raise(value: Value): Value {
    return this.isProduct(value) ? value : this.multiplyNumber(value, 1)
  }

  /** Drops any primes past this many. */
  atMost(value: Value, primes: number): Value {
    return value.primes <= primes ? value : this.write({ op: 'drop' }, [value], { primes })
  }

  /** Drops primes so that at most this many are left once the value is rescaled. */
  atLevel(value: Value, primes: number): Value {
    return this.atMost(value, primes + Number(this.isProduct(value)))
  }

  /**
   * Sends a value through the client, and gets it back at this many primes and the base scale. A `mask` multiplies the
   * answer and costs no level.
   */
  refresh(value: Value, primes: number, mask?: Constant): Value {
    const sent = this.write({ op: 'send' }, [this.atMost(this.rescale(value), REFRESH_PRIMES)])
    const masking = mask && { mask: this.positionIn(this.constants, mask) }
    return this.write({ op: 'receive', ...masking }, [sent], { primes })
  }

  /** Refreshes a + i·b, and returns a and b. */
  refreshPair(pair: Value, primes: number, mask?: Constant): [Value, Value] {
    const real = this.refresh(pair, primes, mask)
    return [real, this.write({ op: 'imaginaryPart' }, [real])]
  }

  /**
   * Adds an item to a table unless an equal one is there. Arrays are long, so they count as equal only when they are
   * the same one.
   */
  private positionIn<Item>(table: Table<Item>, item: Item): number {
    const identity = JSON.stringify(item, (_key, value) =>
      ArrayBuffer.isView(value) ? this.arrays.positionOf(value, value) : value,
    )
    return table.positionOf(item, identity)
  }

  /**
   * Whether a value is at a product's scale. An input is packed finer than the base scale, but by less than half a
   * prime.
   */
  private isProduct({ scale }: Value): boolean {
    return scale > baseScale(this.parameters) ** 1.5
  }

  private aligned(left: Value, right: Value): Value[] {
    return [this.atMost(left, right.primes), this.atMost(right, left.primes)]
  }

  /** Records an operation. Its result is like the first operand, but for `changes`. */
  private write(action: Action, from: readonly Value[], changes: Partial<Value> = {}): Value {
    const { primes, scale, isQuadratic = false } = { ...from[0], ...changes }
    const operation = { ...action, operands: from.map(({ id }) => id), primes, scale }
    const id = this.operations.positionOf({ ...operation, stage: this.stage }, JSON.stringify(operation))
    return { id, primes, scale, isQuadratic }
  }
}
