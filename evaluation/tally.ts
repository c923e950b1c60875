// Adds up one outcome for each input, in memory that does not grow with their number.

import type { CertificateSettings, PlanName } from '../common/models/description.js'
import type { VoteCount } from '../common/models/verdict.js'
import { certifiedRadius, probabilityFor } from '../common/statistics.js'
import type { ExactVote } from '../compiler/graph/exact.js'

/** What `veil evaluate --json` prints. Shares run from 0 to 1. */
export interface Figures {
  /** The plan that was run. */
  readonly plan?: PlanName
  readonly inputs: number
  /** Inputs that a client would refuse, which no other figure counts. */
  readonly refused?: number
  /** A regression has neither this nor `agreement`. */
  readonly cleanAccuracy?: number
  /** The share of inputs to which the compiled network gives the original's class. All else is about the compiled one. */
  readonly fidelity?: number
  readonly certified: number
  readonly certifiedAccuracy: number
  /** The share of verdicts equal to exact arithmetic's on the same noise. */
  readonly agreement?: number
  /** For a model that reveals only its class: the inputs that were too close to tell. */
  readonly abstained?: number
  /** Certificates, or such a model's classes, that exact arithmetic would not give. */
  readonly unsound: number
  /** Certificates that claim more votes than exact arithmetic counts. */
  readonly overcounted: number
  /** Inputs that ended in an error, because their logits left the planned range. */
  readonly outOfRange: number
  /** Under encryption: the largest gap between a decrypted count and `simulated`'s on the same noise. */
  readonly maxCountDrift?: number
  /** For a model that reveals scores: the share classified rightly, and the largest error in a logit. */
  readonly accuracy?: number
  readonly maxScoreError?: number
  /** For a regression: the error of its first value, that of the owner's network, and the most that the two differ. */
  readonly rmse?: number
  readonly originalRmse?: number
  readonly maxValueError?: number
  /** Where the data has several targets, `rmse` and `originalRmse` for each. */
  readonly targets?: readonly Required<Pick<Figures, 'rmse' | 'originalRmse'>>[]
  /** For a multi-label model, whose other shares are of whole sets of tags: F1 over all tags, and each tag's figures. */
  readonly f1?: number
  readonly tags?: readonly TagFigures[]
}

export interface TagFigures {
  readonly label: string
  /** The inputs that truly have the tag. */
  readonly inputs: number
  /** Null where the tag was never given, or no input has it. */
  readonly precision: number | null
  readonly recall: number | null
}

export interface ClassTally {
  inputs: number
  certifiedRight: number
  certifiedWrong: number
  abstained: number
  outOfRange: number
}

export interface Details {
  /** The share of inputs certified rightly with a `maxRadius` of at least `radius`, by rising radius. */
  readonly accuracyByRadius: readonly { readonly radius: number; readonly accuracy: number }[]
  /** `votes[v]` inputs gave their preselected class v votes, by exact arithmetic. */
  readonly votes: readonly number[]
  /** By true class. */
  readonly classes: readonly ClassTally[]
  /** Inputs by their largest difference between two logits. The last bin also takes all beyond it. */
  readonly spreads: { readonly binWidth: number; readonly counts: readonly number[] }
  readonly largestSpread: number
  readonly plannedRange: number
  /** Certificates that exact arithmetic gives and this back end does not. */
  readonly lost: number
}

export interface Evaluation {
  readonly backend: 'clear' | 'simulated' | 'encrypted'
  readonly figures: Figures
  /** Absent for a model that reveals scores. */
  readonly details?: Details
}

export interface Outcome {
  readonly label: number
  readonly cleanClass: number
  readonly exact: ExactVote
  readonly verdict: VoteCount | 'abstained' | 'outOfRange'
}

const BINS_IN_RANGE = 40
const BINS = 50

export class VerdictTally {
  private readonly counts = { inputs: 0, clean: 0, agreed: 0, unsound: 0, overcounted: 0, lost: 0 }
  private readonly classes: ClassTally[]
  private readonly exactVotes: number[]
  private readonly rightVotes: number[]
  private readonly spreads: number[] = new Array(BINS).fill(0)
  private largestSpread = 0

  constructor(
    private readonly settings: CertificateSettings,
    classCount: number,
    private readonly plannedRange: number,
  ) {
    const empty: ClassTally = { inputs: 0, certifiedRight: 0, certifiedWrong: 0, abstained: 0, outOfRange: 0 }
    this.classes = Array.from({ length: classCount }, () => ({ ...empty }))
    this.exactVotes = new Array(settings.samples + 1).fill(0)
    this.rightVotes = new Array(settings.samples + 1).fill(0)
  }

  add({ label, cleanClass, exact, verdict }: Outcome): void {
    const { counts } = this
    const ofClass = this.classes[label]
    const exactCertifies = exact.votes >= this.settings.votesNeeded
    counts.inputs++
    ofClass.inputs++
    if (cleanClass === label) counts.clean++
    this.exactVotes[exact.votes]++
    // Far past an activation's range, its polynomial overflows.
    const spread = Number.isNaN(exact.spread) ? Number.POSITIVE_INFINITY : exact.spread
    this.spreads[Math.min(BINS - 1, Math.floor((spread / this.plannedRange) * BINS_IN_RANGE))]++
    this.largestSpread = Math.max(this.largestSpread, spread)

    if (typeof verdict === 'string') {
      ofClass[verdict]++
      if (exactCertifies) counts.lost++
      else if (verdict === 'abstained') counts.agreed++
      return
    }
    counts[exactCertifies && verdict.class === exact.class ? 'agreed' : 'unsound']++
    if (verdict.votes > exact.votes) counts.overcounted++
    ofClass[verdict.class === label ? 'certifiedRight' : 'certifiedWrong']++
    if (verdict.class === label) this.rightVotes[verdict.votes]++
  }

  figures(): Figures {
    const { inputs, clean, agreed, unsound, overcounted } = this.counts
    const total = (key: keyof ClassTally): number => this.classes.reduce((sum, tally) => sum + tally[key], 0)
    return {
      inputs,
      cleanAccuracy: clean / inputs,
      certified: (total('certifiedRight') + total('certifiedWrong')) / inputs,
      certifiedAccuracy: total('certifiedRight') / inputs,
      agreement: agreed / inputs,
      unsound,
      overcounted,
      outOfRange: total('outOfRange'),
    }
  }

  details(): Details {
    const { noise, samples, votesNeeded } = this.settings
    const accuracyByRadius: { radius: number; accuracy: number }[] = []
    for (let votes = samples, right = 0; votes >= votesNeeded; votes--) {
      right += this.rightVotes[votes]
      const radius = certifiedRadius(noise, probabilityFor(this.settings, votes))
      accuracyByRadius.push({ radius, accuracy: right / this.counts.inputs })
    }
    return {
      accuracyByRadius: accuracyByRadius.reverse(),
      votes: this.exactVotes,
      classes: this.classes,
      spreads: { binWidth: this.plannedRange / BINS_IN_RANGE, counts: this.spreads },
      largestSpread: this.largestSpread,
      plannedRange: this.plannedRange,
      lost: this.counts.lost,
    }
  }
}
