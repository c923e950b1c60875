// One run of `veil predict`: from the inputs, through a model, to the terminal and the output file.

import { stat } from 'node:fs/promises'
import type { Preparation } from '../../common/encoder/file.js'
import type { ModelDescription } from '../../common/models/description.js'
import { canReread, countInputs, type NamedInput, readInputs, readQuietly } from '../files/inputs.js'
import { type ReaderSetup, rawReading } from '../files/raw.js'
import type { ReadOptions } from '../files/sample.js'
import type { HeadFlags } from '../head-flags.js'
import { type ProgressBar, progressBar } from '../progress.js'
import { drained } from '../terminal.js'
import { checksumOf } from './checksum.js'
import { OutputTable } from './fields.js'
import { type Outcome, outcomesOf, Redoer, type Scorer } from './outcomes.js'
import type { Output } from './output.js'
import { Report, type ReportFlags } from './report.js'
import { matchedRows, redoneLines, storedRows } from './resume.js'

export interface RunFlags extends HeadFlags, ReadOptions, ReportFlags {
  readonly resume?: boolean
}

export interface OpenedModel {
  readonly description: ModelDescription
  readonly score: Scorer
  /** What the model's encoder takes. */
  readonly raw?: Preparation
}

export class Run {
  private readonly entries: AsyncGenerator<NamedInput>
  private readonly report: Report
  private readonly reading: ReaderSetup

  constructor(
    private readonly paths: readonly string[],
    private readonly model: OpenedModel,
    private readonly flags: RunFlags,
  ) {
    this.reading = model.raw
      ? rawReading(model.raw, flags)
      : { input: model.description.input, options: flags }
    this.entries = readInputs(paths, this.reading.input, this.reading.options)
    this.report = new Report(model.description, flags)
  }

  async start(output?: Output): Promise<void> {
    if (output) await this.writeTo(output)
    else for await (const _outcome of this.outcomes());
    await this.report.close(() => this.countAll())
  }

  private countAll(): Promise<number | undefined> {
    return countInputs(this.paths, this.reading.input, this.reading.options)
  }

  private async show(outcome: Outcome): Promise<Outcome> {
    this.report.add(outcome)
    await drained()
    return outcome
  }

  /** Scores and shows the inputs that have not been read yet. */
  private async *outcomes(): AsyncGenerator<Outcome> {
    const { output, json } = this.flags
    const hasBar = process.stderr.isTTY && (!process.stdout.isTTY || (output && !json))
    const total = hasBar ? await this.countAll() : undefined
    let bar: ProgressBar | undefined
    try {
      for await (const outcome of outcomesOf(this.entries, this.model.score)) {
        await this.show(outcome)
        if (hasBar && outcome.result.requestId) bar ??= progressBar('Scoring')
        bar?.update(this.report.done, total)
        yield outcome
      }
    } finally {
      bar?.stop()
    }
  }

  private async *lines(table: OutputTable, hasHeader: boolean): AsyncGenerator<string> {
    if (hasHeader) yield table.header
    for await (const outcome of this.outcomes()) if (!outcome.endsRun) yield table.lineOf(outcome)
  }

  private async writeTo(output: Output): Promise<void> {
    const { model, flags, report } = this
    const checksum = await checksumOf(output.salt, model.description, flags)
    const table = new OutputTable(model.description, flags.keep ?? [], checksum)
    const earlier = flags.resume ? output.resumable() : undefined
    if (earlier) {
      const length = await this.catchUp(earlier, table, output)
      if (!report.hasStopped) await output.extend(earlier, length, this.lines(table, length === 0))
    } else await output.create(this.lines(table, true), () => report.hasAnswer)
    await output.finish(!report.hasStopped)
  }

  /** Reads the inputs that have a row in `path`, and redoes the rows that failed. Returns the bytes to keep. */
  private async catchUp(path: string, table: OutputTable, output: Output): Promise<number> {
    const { paths, model, reading, report } = this
    let [hasFailures, length] = [false, 0]
    for await (const { cells, end } of storedRows(path)) {
      hasFailures ||= table.isFailed(cells)
      length = end
    }
    const rows = matchedRows(path, this.entries, table)
    if (!hasFailures) {
      for await (const { entry } of rows) if (entry) report.count(false)
      return length
    }
    // A run that is going to be refused should send nothing first.
    if (await canReread(paths))
      for await (const _row of matchedRows(path, readQuietly(paths, reading.input, reading.options), table));
    const redoer = new Redoer(model.score)
    const lines = redoneLines(rows, table, {
      redo: async (entry) => this.show(await redoer.redo(entry)),
      keep: (isFailed) => report.count(isFailed),
    })
    await output.rewrite(path, lines).finally(() => redoer.close())
    return (await stat(path)).size
  }
}
