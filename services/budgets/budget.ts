// Counts each caller's inputs against `--caller-budget`.
//
// Inputs are charged when their answers are ready, just before those are sent. So a call that fails or is cut off
// earlier costs nothing, even if its replica is killed, and no answer leaves without being paid for.

import type { Logger } from 'pino'
import type { RateLimiterAbstract, RateLimiterRes } from 'rate-limiter-flexible'
import { messageOf } from '../../common/errors.js'
import { BudgetError, FinalError } from '../../common/grpc/status.js'
import { abortable } from '../../common/waiting.js'
import type { Allowance } from './allowance.js'

export interface Budget {
  /** Throws unless this many inputs are left, so that no work is done for a call that cannot be paid for. */
  check(caller: string, inputs: number): Promise<void>
  /** Charges all of the inputs, or none and throws. */
  charge(caller: string, inputs: number): Promise<void>
  /** Charges as many as are left, and gives the refusal of any others. */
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

export class CountedBudget implements Budget {
  constructor(
    private readonly allowance: Allowance,
    private readonly limiter: RateLimiterAbstract,
    private readonly log: Logger,
    readonly close: () => void = () => {},
  ) {}

  async check(caller: string, inputs: number): Promise<void> {
    const count = await this.inTime(this.limiter.get(caller))
    // In memory, a count can outlive its period by a moment.
    const current = count && count.msBeforeNext > 0 ? count : undefined
    const left = Math.max(0, this.allowance.inputs - (current?.consumedPoints ?? 0))
    if (inputs > left) throw this.refusal(inputs, left, current)
  }

  async charge(caller: string, inputs: number): Promise<void> {
    const { refusal } = await this.take(caller, inputs, inputs)
    if (refusal) throw refusal
  }

  chargeUpTo(caller: string, inputs: number): Promise<Charge> {
    return this.take(caller, inputs, 1)
  }

  /** Adding first and giving back the excess is one atomic step in the store, so replicas cannot overspend. */
  private async take(caller: string, inputs: number, least: number): Promise<Charge> {
    const adding = this.limiter.penalty(caller, inputs)
    const count = await this.inTime(adding).catch((error) => {
      // A store that is only slow still counts them, though the call has failed.
      adding.then((late) => this.giveBack(caller, inputs, late)).catch(() => {})
      throw error
    })
    const left = Math.max(0, this.allowance.inputs - (count.consumedPoints - inputs))
    if (inputs <= left) return { charged: inputs }
    const charged = left >= least ? left : 0
    // What was charged must be answered, whether or not the excess goes back.
    await this.inTime(this.giveBack(caller, inputs - charged, count)).catch(() => {})
    return { charged, refusal: this.refusal(inputs, left - charged, count) }
  }

  /** Not as a period ends, when they could be credited to the next. */
  private async giveBack(caller: string, inputs: number, { msBeforeNext }: RateLimiterRes): Promise<void> {
    const marginMs = Math.min(STORE_TIMEOUT_MS, 100 * this.limiter.duration)
    if (msBeforeNext > marginMs) await this.limiter.reward(caller, inputs)
  }

  private async inTime<T>(asking: Promise<T>): Promise<T> {
    try {
      return await abortable(asking, AbortSignal.timeout(STORE_TIMEOUT_MS))
    } catch (cause) {
      this.log.debug({ reason: messageOf(cause) }, 'budget not counted')
      const message = 'The server cannot reach its budget store, and answers no inputs until it can.'
      throw new FinalError('UNAVAILABLE', message)
    }
  }

  private refusal(inputs: number, left: number, count: RateLimiterRes | undefined): BudgetError {
    const { inputs: most, period } = this.allowance
    const seconds = Math.ceil((count?.msBeforeNext ?? 0) / 1000)
    const budget = `budget of ${most} inputs per ${period}`
    const state =
      left === 0
        ? `The caller's ${budget} is spent.`
        : `The call has ${inputs} inputs, and the caller's ${budget} has ${left} left. Send fewer at once.`
    return new BudgetError(count ? `${state} It is renewed in ${seconds} seconds.` : state, seconds)
  }
}
