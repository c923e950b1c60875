// The figures of a model that reveals only its class.

import { classOf } from '../common/models/verdict.js'
import type { Finding } from './judge.js'
import type { Figures } from './tally.js'

export class DecisionTally {
  private readonly counts = {
    inputs: 0,
    clean: 0,
    right: 0,
    agreed: 0,
    abstained: 0,
    outOfRange: 0,
    unsound: 0,
  }

  add({ label, logits, decision = 'outOfRange' }: Finding): void {
    const { counts } = this
    counts.inputs++
    counts.clean += Number(logits.every(Number.isFinite) && classOf(logits) === label)
    counts.right += Number(decision === label)
    if (typeof decision === 'string') counts[decision]++
    else counts[decision === classOf(logits) ? 'agreed' : 'unsound']++
  }

  figures(): Figures {
    const { inputs, clean, right, agreed, ...others } = this.counts
    const shares = { cleanAccuracy: clean / inputs, accuracy: right / inputs, agreement: agreed / inputs }
    return { inputs, ...shares, certified: 0, certifiedAccuracy: 0, overcounted: 0, ...others }
  }
}
