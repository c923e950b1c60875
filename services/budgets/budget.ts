// Counts each caller's inputs against `--caller-budget`.
//
// Inputs are charged when their answers are ready, just before those are sent. So a call that fails or is cut off
// earlier costs nothing, even if its replica is killed, and no answer leaves without being paid for.

import type { Logger } from 'pino'
import type { RateLimiterRes } from 'rate-limiter-flexible'
import { messageOf } from '../../common/errors.js'
import { BudgetError, FinalError } from '../../common/grpc/status.js'
import { abortable } from '../../common/waiting.js'
import type { Allowance } from './allowance.js'

export interface Budget {
  /** Throws unless this many inputs are left, so that no work is done for a call that cannot be paid for. */
  check(caller: string, inputs: number): Promise<void>
  /** Charges all of the inputs, or none and throws. */
  charge(caller: string, inputs: number): Promise<void>
  /** Charges as many of the inputs as the budget covers. If that is not all, the result has the error for the rest. */
  chargeUpTo(caller: string, inputs: number): Promise<Charge>
  close(): void
}

export interface Charge {
  readonly charged: number
  readonly refusal?: BudgetError
}

export const NO_BUDGET: Budget = {
  check: async () => {},
  charge: async () => {},
  chargeUpTo: async (_caller, charged) => ({ charged }),
  close() {},
}

export const STORE_TIMEOUT_MS = 2000
/** A connection to the store is replaced if it owes replies and is silent for this long. */
export const STORE_SILENCE_MS = 10_000

export type Count = Pick<RateLimiterRes, 'consumedPoints' | 'msBeforeNext'>

/** Atomically adds to a caller's count, unless that would pass the budget. Gives the count from before. */
export type Spend = (caller: string, inputs: number) => Promise<Count>

export class CountedBudget implements Budget {
  constructor(
    private readonly allowance: Allowance,
    private readonly spend: Spend,
    private readonly log: Logger,
    readonly close: () => void = () => {},
  ) {}

  async check(caller: string, inputs: number): Promise<void> {
    this.assertCovered(inputs, await this.inTime(this.spend(caller, 0)))
  }

  async charge(caller: string, inputs: number): Promise<void> {
    const spending = this.spend(caller, inputs)
    const count = await this.inTime(spending).catch((error) => {
      // A store that is merely slow will still count the inputs of this failed call, so they are refunded.
      spending.then((late) => this.giveBack(caller, inputs, late)).catch(() => {})
      throw error
    })
    this.assertCovered(inputs, count)
  }

  async chargeUpTo(caller: string, inputs: number): Promise<Charge> {
    try {
      await this.charge(caller, inputs)
      return { charged: inputs }
    } catch (error) {
      if (!(error instanceof BudgetError)) throw error
      const { inputsLeft, resetSeconds } = error
      const charged = inputsLeft && (await this.chargeUpTo(caller, inputsLeft)).charged
      return { charged, refusal: this.refusal(inputs, 0, resetSeconds) }
    }
  }

  private leftAt({ consumedPoints }: Count): number {
    return Math.max(0, this.allowance.inputs - consumedPoints)
  }

  private assertCovered(inputs: number, count: Count): void {
    const left = this.leftAt(count)
    if (inputs > left) throw this.refusal(inputs, left, Math.ceil(count.msBeforeNext / 1000))
  }

  /** Refunds a charge, unless its period is about to end and the refund could be credited to the next. */
  private async giveBack(caller: string, inputs: number, before: Count): Promise<void> {
    if (inputs <= this.leftAt(before) && before.msBeforeNext > STORE_SILENCE_MS)
      await this.spend(caller, -inputs)
  }

  private async inTime<T>(asking: Promise<T>): Promise<T> {
    try {
      return await abortable(asking, AbortSignal.timeout(STORE_TIMEOUT_MS))
    } catch (cause) {
      this.log.warn({ reason: messageOf(cause) }, 'budget not counted')
      const message = 'The server cannot reach its budget store, and answers no inputs until it can.'
      throw new FinalError('UNAVAILABLE', message)
    }
  }

  private refusal(inputs: number, left: number, resetSeconds: number): BudgetError {
    const budget = `budget of ${this.allowance.inputs} inputs per ${this.allowance.period}`
    const state =
      left === 0
        ? `The caller's ${budget} is spent.`
        : `The call has ${inputs} inputs, and the caller's ${budget} has ${left} left.`
    return new BudgetError(`${state} It is renewed in ${resetSeconds} seconds.`, resetSeconds, left)
  }
}
