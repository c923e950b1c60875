// Capacity that callers share, under several limits at once. One caller may use all that is free, and its newest
// claims are evicted as other callers arrive.

import { abortable, throwIfAborted } from '../../common/waiting.js'

export interface Limit<Claim> {
  readonly most: number
  covers(claim: Claim): boolean
  /** How much these claims take together. */
  measure(claims: readonly Claim[]): number
  /** The error for a claim that is refused or evicted. */
  refusal(needed: number): Error
}

export class FairCapacity<Claim extends { readonly caller: string }> {
  /** The claims, oldest first, each with the controller that evicts it. */
  private readonly held = new Map<Claim, AbortController>()

  constructor(private readonly limits: readonly Limit<Claim>[]) {}

  get claims(): Claim[] {
    return [...this.held.keys()]
  }

  /** Holds the claim for as long as `use` takes. Rejects at once if the signal aborts or the claim is evicted. */
  async hold<T>(claim: Claim, signal: AbortSignal, use: (lost: AbortSignal) => Promise<T>): Promise<T> {
    throwIfAborted(signal)
    for (const [displaced, refusal] of this.displacedBy(claim)) this.evict(displaced, refusal)
    const lost = new AbortController()
    this.held.set(claim, lost)
    const cancel = () => this.evict(claim, signal.reason)
    signal.addEventListener('abort', cancel)
    try {
      return await abortable(use(lost.signal), lost.signal)
    } finally {
      signal.removeEventListener('abort', cancel)
      this.held.delete(claim)
    }
  }

  /**
   * The claims that must be evicted for the newcomer to fit, each with its error. Throws, and evicts none, if it cannot
   * fit.
   */
  private displacedBy(newcomer: Claim): Map<Claim, Error> {
    const displaced = new Map<Claim, Error>()
    for (const limit of this.limits.filter((limit) => limit.covers(newcomer))) {
      const staying = () => this.claims.filter((claim) => limit.covers(claim) && !displaced.has(claim))
      const needed = () => limit.measure([...staying(), newcomer])
      // A limit can be exceeded already, as when paused predictions resume. A newcomer must then only not add to it.
      const most = Math.max(limit.most, limit.measure(this.claims.filter(limit.covers)))
      while (needed() > most) {
        const refusal = limit.refusal(needed())
        const surplus = surplusOver(newcomer.caller, staying())
        if (!surplus) throw refusal
        displaced.set(surplus, refusal)
      }
    }
    return displaced
  }

  private evict(claim: Claim, reason: unknown): void {
    this.held.get(claim)?.abort(reason)
    this.held.delete(claim)
  }
}

/**
 * The claim to evict for this caller: the newest of the caller that holds most. Undefined if that would only swap the
 * two callers' shares.
 */
function surplusOver<Claim extends { caller: string }>(caller: string, claims: Claim[]): Claim | undefined {
  const counts = new Map<string, number>()
  for (const claim of claims) counts.set(claim.caller, (counts.get(claim.caller) ?? 0) + 1)
  const most = Math.max(...counts.values())
  if (most < (counts.get(caller) ?? 0) + 2) return undefined
  return claims.findLast((claim) => counts.get(claim.caller) === most)
}
