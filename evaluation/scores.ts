// The figures of a model that reveals its scores or values.

import { classOf } from '../common/models/verdict.js'
import type { Finding } from './judge.js'
import type { Figures } from './tally.js'

export class ScoreTally {
  private readonly counts = { inputs: 0, clean: 0, right: 0, agreed: 0, outOfRange: 0 }
  private readonly squares = { own: 0, original: 0 }
  private maxScoreError = 0
  private maxValueError = 0

  constructor(private readonly isRegression: boolean) {}

  add({ label, logits, original, scores }: Finding): void {
    const { counts, squares } = this
    counts.inputs++
    counts.clean += Number(classOf(logits) === label)
    if (!scores) {
      counts.outOfRange++
      return
    }
    counts.right += Number(classOf(scores) === label)
    counts.agreed += Number(classOf(scores) === classOf(logits))
    squares.own += (scores[0] - label) ** 2
    squares.original += (original[0] - label) ** 2
    const errorsTo = (exact: Float64Array): Float64Array =>
      exact.map((value, at) => Math.abs(value - scores[at]))
    this.maxScoreError = Math.max(this.maxScoreError, ...errorsTo(logits))
    this.maxValueError = Math.max(this.maxValueError, ...errorsTo(original))
  }

  figures(): Figures {
    const { maxScoreError, maxValueError, squares } = this
    const { inputs, clean, right, agreed, outOfRange } = this.counts
    const uncertified = { certified: 0, certifiedAccuracy: 0, unsound: 0, overcounted: 0, outOfRange }
    if (!this.isRegression) {
      const shares = { cleanAccuracy: clean / inputs, accuracy: right / inputs, agreement: agreed / inputs }
      return { inputs, ...shares, ...uncertified, maxScoreError }
    }
    const [rmse, originalRmse] = [squares.own, squares.original].map((total) =>
      Math.sqrt(total / (inputs - outOfRange)),
    )
    return { inputs, rmse, originalRmse, ...uncertified, maxScoreError, maxValueError }
  }
}
