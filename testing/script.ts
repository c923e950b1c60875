/**
 * A sequence of scripted steps: the queued ones in order, each for its number of times, and then the standing one for
 * ever.
 */
export class Script<Step> {
  private queued: { step: Step; times: number }[] = []

  constructor(private standing: Step) {}

  /** Queues a step. Without `times`, it clears the queue and becomes the standing step. */
  add(step: Step, times?: number): void {
    if (times === undefined) [this.standing, this.queued] = [step, []]
    else if (times > 0) this.queued.push({ step, times })
  }

  next(): Step {
    const [first] = this.queued
    if (!first) return this.standing
    if (--first.times <= 0) this.queued.shift()
    return first.step
  }
}
