import { readFile } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { Command, Option } from 'commander'
import type { Encoder } from '../../common/encoder/encoder.js'
import { assertEncoderOf, ENCODER_FILE } from '../../common/encoder/file.js'
import { messageOf, refusal, VeilError } from '../../common/errors.js'
import { DESCRIPTION_FILE, type ModelDescription, parseDescription } from '../../common/models/description.js'
import type { CompiledModel } from '../../compiler/store/model.js'
import type { Example } from '../../evaluation/judge.js'
import { accuracyRows, agreementRows, cspsRows, outputTable } from '../../evaluation/report/figures.js'
import { assertReportWritable, writeReport } from '../../evaluation/report/file.js'
import type { Evaluation } from '../../evaluation/tally.js'
import { encoderIfExample } from '../example-encoder.js'
import { addFileFlags } from '../file-flags.js'
import { assertPathsExist, isAmong } from '../files/paths.js'
import type { ReadOptions } from '../files/sample.js'
import { parseCount } from '../flag-values.js'
import { addHeadFlags, type HeadFlags, refuseMissingHead } from '../head-flags.js'
import { type PlanFlags, planOption } from '../plan-flags.js'
import { progressBar } from '../progress.js'
import { note, print, printTable } from '../terminal.js'

interface EvaluateFlags extends HeadFlags, PlanFlags, ReadOptions {
  readonly data: string
  readonly encoder?: string
  readonly backend: Evaluation['backend']
  readonly bulk?: boolean
  readonly limit?: number
  readonly threads?: number
  readonly json?: boolean
  readonly report?: string
}

export function evaluateCommand(): Command {
  const command = new Command('evaluate')
    .description('measure a compiled model on labelled data')
    .argument('<model-dir>', 'the folder that `veil compile` or training wrote')
    .requiredOption(
      '--data <data>',
      'an IDX file, a CIFAR batch, an .npz, a table with a label column, or a folder of classes',
    )
    .addOption(
      new Option(
        '--backend <name>',
        'clear is exact arithmetic, simulated adds the noise of encryption, and encrypted is real and slow',
      )
        .choices(['clear', 'simulated', 'encrypted'])
        .default('simulated'),
    )
    .addOption(planOption())
    .option('--encoder <encoder.veil>', "for a model that has one (default: the one in the model's folder)")
    .option('--bulk', 'put many inputs in each call, as `veil predict` does for a table')
    .option('--limit <count>', 'stop after this many inputs', parseCount)
    .option(
      '--threads <count>',
      'each thread holds a copy of the weights (default: one for each core, if memory allows)',
      parseCount,
    )
    .option('--json', 'print the figures as one JSON object')
    .option('--report <file.html>', 'also write a page of charts')
  return addFileFlags(addHeadFlags(command)).action(runEvaluate)
}

async function runEvaluate(directory: string, flags: EvaluateFlags): Promise<void> {
  // Loading a model takes seconds and an evaluation can take hours, so a mistyped path should show first.
  const sources = flags.head ? [flags.data, flags.head] : [flags.data]
  await assertPathsExist(sources)
  if (flags.report && (await isAmong(flags.report, sources)))
    throw refusal(`${flags.report} is also an input. Give --report another file.`)
  if (flags.report) await assertReportWritable(flags.report)
  const model = await readModel(directory)
  if (flags.head) return evaluateWithHead(directory, model.description, flags.head, flags)
  refuseMissingHead(model.description, flags)
  const encoder = await openEncoder(directory, model.description, flags.encoder)
  await evaluatePhoenixModel(model as CompiledModel, encoder, flags).finally(() => encoder?.close())
}

async function openEncoder(
  directory: string,
  description: ModelDescription,
  path?: string,
): Promise<Encoder | undefined> {
  if (!description.input.encoder && path === undefined) return undefined
  const { readEncoderFile } = await import('../files/raw.js')
  const file = await readEncoderFile(
    path ?? (await encoderIfExample(description)) ?? join(directory, ENCODER_FILE),
  )
  assertEncoderOf(description, file)
  const { Encoder } = await import('../../common/encoder/encoder.js')
  return Encoder.open(file.bytes, file.title)
}

/** Loads a Phoenix model whole, and of a CSPS model only the description. */
async function readModel(directory: string): Promise<{ description: ModelDescription }> {
  try {
    const stored = JSON.parse(await readFile(join(directory, DESCRIPTION_FILE), 'utf8'))
    if (stored.scheme !== 'phoenix') return { description: parseDescription(stored) }
  } catch (cause) {
    const message = `${directory} is not the folder of a compiled model: ${messageOf(cause)}`
    throw new VeilError('INVALID_ARGUMENT', message, { cause })
  }
  const { loadCompiledModel } = await import('../../compiler/store/load.js')
  return loadCompiledModel(directory, { isShared: true })
}

async function evaluatePhoenixModel(
  model: CompiledModel,
  encoder: Encoder | undefined,
  flags: EvaluateFlags,
): Promise<void> {
  const { evaluatePhoenix } = await import('../../evaluation/phoenix.js')
  const { readExamples } = await import('../files/labelled.js')

  const { data, backend, plan, bulk, threads, limit, report } = flags
  const refusals = { count: 0, first: undefined as VeilError | undefined }
  async function* examples(): AsyncGenerator<Example> {
    let isEmpty = true
    for await (const example of readExamples(
      data,
      model.description,
      limit,
      { ...flags, encoder },
      (refused) => {
        refusals.count++
        refusals.first ??= refused
      },
    )) {
      isEmpty = false
      yield example
    }
    if (isEmpty && refusals.first) throw refusals.first
  }
  const bar = progressBar('Evaluating')
  const onProgress = (done: number): void => bar.update(done, limit)
  const judged = await evaluatePhoenix(model, examples(), {
    backend,
    plan,
    bulk,
    threads,
    onProgress,
  }).finally(bar.stop)
  const evaluation = { ...judged, figures: { ...judged.figures, refused: refusals.count } }
  if (refusals.first)
    note(
      `Warning: a client would refuse ${refusals.count} of the inputs, which the figures leave out. The first is ${refusals.first.message}`,
    )

  if (flags.json) print(JSON.stringify(evaluation.figures))
  else printFigures(evaluation)
  if (!report) return
  const { renderReport } = await import('../../evaluation/report/report.js')
  await writeReport(report, renderReport(model.description, evaluation, basename(data)))
}

function printFigures(evaluation: Evaluation): void {
  printTable([...accuracyRows(evaluation), ...agreementRows(evaluation)])
  if (evaluation.figures.outOfRange > 0)
    note(
      'Note: to answer the inputs that left the planned range, compile again with more calibration data like them.',
    )
  const byOutput = outputTable(evaluation)
  if (!byOutput) return
  print()
  printTable(byOutput)
}

async function evaluateWithHead(
  directory: string,
  stored: ModelDescription,
  headPath: string,
  flags: EvaluateFlags,
): Promise<void> {
  const { pairWith, readHead } = await import('../../sdk/csps/head.js')
  const { loadMainNetwork } = await import('../../services/csps/model.js')
  const { evaluateCsps } = await import('../../evaluation/csps.js')
  const { readExamples } = await import('../files/labelled.js')

  const { data, ensemble = 1, limit, report } = flags
  const head = await readHead(headPath)
  const description = pairWith(head, stored)
  const model = await loadMainNetwork(directory, description)
  const bar = progressBar('Evaluating')
  const evaluation = await evaluateCsps(
    model,
    head,
    readExamples(data, description, limit, { ...flags, encoder: undefined }),
    {
      ensemble,
      onProgress: (done) => bar.update(done, limit),
    },
  ).finally(bar.stop)

  if (flags.json) print(JSON.stringify(evaluation.figures))
  else printTable(cspsRows(evaluation))
  if (!report) return
  const { renderCspsReport } = await import('../../evaluation/report/csps.js')
  await writeReport(report, renderCspsReport(description, evaluation, basename(data)))
}
