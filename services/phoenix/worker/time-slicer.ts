// Shares one thread between jobs, a step at a time. Callers get equal time, and so do the plans of one caller, so a
// short prediction never waits for the end of a long one. A caller's jobs on one plan go oldest first, which finishes
// them soonest and holds the least memory. A job that asks for no turn, as it waits for its client, takes no time.

import type { Job } from './protocol.js'

type Contender = Pick<Job, 'id' | 'caller' | 'plan'>

/** How much more time each party has had than the one that has had least. */
class Leads {
  private readonly ms = new Map<string, number>()

  /**
   * Returns the contenders of the party that has had least time. A party that is away loses its lead as the others
   * catch up.
   */
  behindmost<T>(contenders: readonly T[], partyOf: (contender: T) => string): T[] {
    const leads = contenders.map((contender) => this.ms.get(partyOf(contender)) ?? 0)
    const least = Math.min(...leads)
    for (const [party, lead] of this.ms) {
      if (lead > least) this.ms.set(party, lead - least)
      else this.ms.delete(party)
    }
    const chosen = partyOf(contenders[leads.indexOf(least)])
    return contenders.filter((contender) => partyOf(contender) === chosen)
  }

  charge(party: string, ms: number): void {
    this.ms.set(party, (this.ms.get(party) ?? 0) + ms)
  }
}

const callerOf = ({ caller }: Contender) => caller
const planOf = ({ plan }: Contender) => plan

export class TimeSlicer {
  private readonly waiting = new Map<Contender, () => void>()
  private readonly callers = new Leads()
  private readonly plans = new Map<string, Leads>()
  private isRunning = false

  constructor(private readonly now: () => number = () => performance.now()) {}

  get isIdle(): boolean {
    return this.waiting.size === 0
  }

  /** Resolves at the job's next turn. The turn lasts until the job next awaits. */
  turn(job: Contender): Promise<void> {
    return new Promise((resolve) => {
      this.waiting.set(job, resolve)
      if (this.isRunning) return
      this.isRunning = true
      setImmediate(() => this.passTurn())
    })
  }

  /** Each step is a turn of the event loop, so that answers and cancellations are heard between any two. */
  private passTurn(): void {
    this.isRunning = this.waiting.size > 0
    const contenders = [...this.waiting.keys()].sort((a, b) => a.id - b.id)
    for (const caller of this.plans.keys()) {
      if (!contenders.some((job) => job.caller === caller)) this.plans.delete(caller)
    }
    if (!this.isRunning) return

    const ofCaller = this.callers.behindmost(contenders, callerOf)
    const { caller } = ofCaller[0]
    const plans = this.plans.get(caller) ?? new Leads()
    this.plans.set(caller, plans)
    const [job] = plans.behindmost(ofCaller, planOf)
    this.waiting.get(job)?.()
    this.waiting.delete(job)
    const started = this.now()
    setImmediate(() => {
      const ms = this.now() - started
      this.callers.charge(caller, ms)
      plans.charge(planOf(job), ms)
      this.passTurn()
    })
  }
}
