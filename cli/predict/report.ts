// What `veil predict` says of each input, and of the run.

import type { ModelDescription } from '../../sdk/index.js'
import { describeAnswer, describeCost } from '../answers.js'
import { BAD_USAGE, FAILURE } from '../exit-status.js'
import { note, print } from '../terminal.js'
import { type Failure, isFailure, type Outcome } from './outcomes.js'

export interface ReportFlags {
  readonly json?: boolean
  readonly output?: string
  readonly keep?: readonly string[]
}

/** An output file lists every failure, so the terminal then shows only this many. */
const MAX_SHOWN_FAILURES = 5

const cutOf = (answer: object): string =>
  Reflect.get(answer, 'truncated') ? '. The text is too long for the model, and its end was left out.' : ''

export class Report {
  private answered = 0
  private failed = 0
  /** The failure that ended the run early, if any. */
  private stop?: Failure

  constructor(
    private readonly model: ModelDescription,
    private readonly flags: ReportFlags,
  ) {}

  get done(): number {
    return this.answered + this.failed
  }

  get hasAnswer(): boolean {
    return this.answered > 0
  }

  get hasStopped(): boolean {
    return this.stop !== undefined
  }

  /** Counts a row without showing it, such as one from an earlier run. */
  count(isFailed: boolean): void {
    if (isFailed) this.failed++
    else this.answered++
  }

  add({ entry, result, endsRun }: Outcome): void {
    const { json, output, keep } = this.flags
    const { name: input } = entry
    const kept =
      keep && Object.fromEntries(keep.map((name, position) => [name, entry.kept?.[position] ?? null]))
    if (endsRun) this.stop = result as Failure
    else this.count(isFailure(result))
    if (!isFailure(result)) {
      if (json) print(JSON.stringify({ input, kept, ...result, warning: Reflect.get(entry, 'warning') }))
      else if (!output) print(`${input}: ${describeAnswer(result)} (${describeCost(result)})${cutOf(result)}`)
      return
    }
    if (process.exitCode !== FAILURE)
      process.exitCode = result.code === 'INVALID_ARGUMENT' ? BAD_USAGE : FAILURE
    if (json) print(JSON.stringify({ input, kept, ...this.errorFields(result) }))
    if (endsRun || (!json && (!output || this.failed <= MAX_SHOWN_FAILURES)))
      note(`${input}: ${result.message}`)
  }

  /** Prints the totals. `countAll` is called only if the run ended early. */
  async close(countAll: () => Promise<number | undefined>): Promise<void> {
    const { answered, failed, stop, done } = this
    const total = stop ? await countAll() : done
    if (total !== undefined && total <= 1 && !this.flags.output) return
    const counts = [
      `${answered} answered`,
      ...(failed > 0 ? [`${failed} failed`] : []),
      ...(total === done ? [] : [`${total === undefined ? 'the rest' : total - done} not reached`]),
    ]
    const next = stop && this.flags.output ? ' Run it again with --resume to go on.' : ''
    note(`${counts.join(', ')}.${next}`)
  }

  private errorFields({ code, message, requestId = null, ...known }: Failure): object {
    // Without a receipt, a refused input cost nothing, and a failed call's cost is not known.
    const cost = code === 'INVALID_ARGUMENT' ? 0 : null
    const { bytesSent = cost, bytesReceived = cost, seconds = cost, version = this.model.version } = known
    const receipt = { model: this.model.name, version, requestId }
    return {
      ...receipt,
      status: 'error',
      class: null,
      label: null,
      bytesSent,
      bytesReceived,
      seconds,
      code,
      message,
    }
  }
}
