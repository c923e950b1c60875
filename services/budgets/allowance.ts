/** A caller's budget: so many inputs in each period, which starts at its first call. */
export interface Allowance {
  readonly inputs: number
  readonly period: keyof typeof PERIOD_SECONDS
}

/** There is no month: the limiter in memory forgets a caller by a timer, and Node's timers reach only 24 days. */
export const PERIOD_SECONDS = { second: 1, minute: 60, hour: 3600, day: 86_400, week: 604_800 }

/** Parses a budget such as `1000/day`. Gives undefined if it is malformed. */
export function parseAllowance(text: string): Allowance | undefined {
  const [, inputs, period] = /^([1-9]\d{0,14}) *\/ *([a-z]+)$/.exec(text.trim().toLowerCase()) ?? []
  if (!Object.hasOwn(PERIOD_SECONDS, period)) return undefined
  return { inputs: Number(inputs), period: period as Allowance['period'] }
}
