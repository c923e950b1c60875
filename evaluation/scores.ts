// The figures of a model that reveals its scores, tags or values.

import { isRegression, type PhoenixDescription } from '../common/models/description.js'
import { classOf, tagsOf } from '../common/models/verdict.js'
import { largest, sum } from '../engine/math/vectors.js'
import type { Finding } from './judge.js'
import type { Figures, TagFigures } from './tally.js'

type Terms = Pick<PhoenixDescription, 'labels' | 'link' | 'multiLabel'>

/** The class or the tags that these outputs give, written as `String` writes a label. */
export function answerOf({ link, multiLabel }: Terms, outputs: ArrayLike<number>): string | undefined {
  if (!Array.from(outputs).every(Number.isFinite)) return undefined
  return String(multiLabel ? tagsOf(link, outputs) : classOf(outputs))
}

export class ScoreTally {
  private readonly counts = { inputs: 0, clean: 0, right: 0, agreed: 0, outOfRange: 0 }
  /** For each target that the data has, the sum of its squared errors. */
  private readonly squares = { own: [] as number[], original: [] as number[] }
  /** For each tag: how many inputs have it, how many were given it, and how many both. */
  private readonly tags: { present: number; given: number; right: number }[]
  private maxScoreError = 0
  private maxValueError = 0

  constructor(private readonly terms: Terms) {
    this.tags = terms.multiLabel ? terms.labels.map(() => ({ present: 0, given: 0, right: 0 })) : []
  }

  add({ label, logits, original, scores }: Finding): void {
    const { counts, squares, tags, terms } = this
    const truth = [label].flat()
    counts.inputs++
    counts.clean += Number(answerOf(terms, logits) === String(label))
    if (terms.multiLabel) for (const tag of truth) tags[tag].present++
    if (!scores) {
      counts.outOfRange++
      return
    }
    counts.right += Number(answerOf(terms, scores) === String(label))
    counts.agreed += Number(answerOf(terms, scores) === answerOf(terms, logits))
    for (const tag of terms.multiLabel ? tagsOf(terms.link, scores) : []) {
      tags[tag].given++
      tags[tag].right += Number(truth.includes(tag))
    }
    for (const [at, target] of isRegression(terms) ? truth.entries() : []) {
      squares.own[at] = (squares.own[at] ?? 0) + (scores[at] - target) ** 2
      squares.original[at] = (squares.original[at] ?? 0) + (original[at] - target) ** 2
    }
    const errorTo = (exact: Float64Array): number =>
      largest(exact.map((value, at) => Math.abs(value - scores[at])))
    this.maxScoreError = Math.max(this.maxScoreError, errorTo(logits))
    this.maxValueError = Math.max(this.maxValueError, errorTo(original))
  }

  figures(): Figures {
    const { maxScoreError, maxValueError, squares, terms } = this
    const { inputs, clean, right, agreed, outOfRange } = this.counts
    const uncertified = { certified: 0, certifiedAccuracy: 0, unsound: 0, overcounted: 0, outOfRange }
    if (!isRegression(terms)) {
      const shares = { cleanAccuracy: clean / inputs, accuracy: right / inputs, agreement: agreed / inputs }
      return { inputs, ...shares, ...(terms.multiLabel && this.tagFigures()), ...uncertified, maxScoreError }
    }
    const rootOf = (total = Number.NaN): number => Math.sqrt(total / (inputs - outOfRange))
    const errorsAt = (target: number) => ({
      rmse: rootOf(squares.own[target]),
      originalRmse: rootOf(squares.original[target]),
    })
    const targets = squares.own.length > 1 && { targets: squares.own.map((_, target) => errorsAt(target)) }
    return { inputs, ...errorsAt(0), ...targets, ...uncertified, maxScoreError, maxValueError }
  }

  private tagFigures(): Pick<Figures, 'f1' | 'tags'> {
    const shareOf = (part: number, whole: number): number | null => (whole > 0 ? part / whole : null)
    const tags = this.tags.map(
      ({ present, given, right }, at): TagFigures => ({
        label: this.terms.labels[at],
        inputs: present,
        precision: shareOf(right, given),
        recall: shareOf(right, present),
      }),
    )
    const [right, all] = [
      this.tags.map((tag) => tag.right),
      this.tags.map((tag) => tag.present + tag.given),
    ].map(sum)
    return { f1: shareOf(2 * right, all) ?? 1, tags }
  }
}
