import { access, constants, readFile, writeFile } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { Command, Option } from 'commander'
import { messageOf, VeilError } from '../../common/errors.js'
import { DESCRIPTION_FILE, type ModelDescription, parseDescription } from '../../common/models/description.js'
import type { CompiledModel } from '../../engine/model/model.js'
import type { Evaluation } from '../../toolkit/evaluation/tally.js'
import { accuracyRows, agreementRows, cspsRows } from '../../toolkit/report/figures.js'
import { addFileFlags } from '../file-flags.js'
import type { ReadOptions } from '../files/sample.js'
import { parseCount } from '../flag-values.js'
import { addHeadFlags, type HeadFlags, refuseMissingHead } from '../head-flags.js'
import { type PlanFlags, planOption } from '../plan-flags.js'
import { progressBar } from '../progress.js'
import { print, printTable } from '../terminal.js'

interface EvaluateFlags extends HeadFlags, PlanFlags, ReadOptions {
  readonly data: string
  readonly backend: Evaluation['backend']
  readonly limit?: number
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
        'for Phoenix: exact arithmetic, the circuit with modelled noise, or real encryption',
      )
        .choices(['clear', 'simulated', 'encrypted'])
        .default('simulated'),
    )
    .addOption(planOption())
    .option('--limit <count>', 'stop after this many inputs', parseCount)
    .option('--json', 'print the figures as one JSON object')
    .option('--report <file.html>', 'also write a page of charts')
  return addFileFlags(addHeadFlags(command)).action(runEvaluate)
}

async function runEvaluate(directory: string, flags: EvaluateFlags): Promise<void> {
  const model = await readModel(directory)
  // An evaluation can take hours, so a mistyped folder should show first.
  if (flags.report) await access(dirname(flags.report), constants.W_OK).catch(cannotWrite)
  if (flags.head) return evaluateWithHead(directory, model.description, flags.head, flags)
  refuseMissingHead(model.description, flags)
  await evaluatePhoenixModel(model as CompiledModel, flags)
}

/** Of a CSPS model, only the description. */
async function readModel(directory: string): Promise<{ description: ModelDescription }> {
  try {
    const stored = JSON.parse(await readFile(join(directory, DESCRIPTION_FILE), 'utf8'))
    if (stored.scheme !== 'phoenix') return { description: parseDescription(stored) }
  } catch (cause) {
    const message = `${directory} is not the folder of a compiled model: ${messageOf(cause)}`
    throw new VeilError('INVALID_ARGUMENT', message, { cause })
  }
  const { loadCompiledModel } = await import('../../engine/model/load.js')
  return loadCompiledModel(directory)
}

async function evaluatePhoenixModel(model: CompiledModel, flags: EvaluateFlags): Promise<void> {
  const { evaluatePhoenix } = await import('../../toolkit/evaluation/phoenix.js')
  const { readExamples } = await import('../files/examples.js')

  const { data, backend, plan, limit, report } = flags
  const bar = progressBar('Evaluating')
  const evaluation = await evaluatePhoenix(model, readExamples(data, model.description, limit, flags), {
    backend,
    plan,
    onProgress: (done) => bar.update(done, limit),
  }).finally(bar.stop)

  if (flags.json) print(JSON.stringify(evaluation.figures))
  else printTable([...accuracyRows(evaluation), ...agreementRows(evaluation)])
  if (!report) return
  const { renderReport } = await import('../../toolkit/report/report.js')
  await writeFile(report, renderReport(model.description, evaluation, basename(data))).catch(cannotWrite)
}

async function evaluateWithHead(
  directory: string,
  stored: ModelDescription,
  headPath: string,
  flags: EvaluateFlags,
): Promise<void> {
  const { pairWith, readHead } = await import('../../sdk/csps/head.js')
  const { loadMainNetwork } = await import('../../services/csps/model.js')
  const { evaluateCsps } = await import('../../toolkit/evaluation/csps.js')
  const { readExamples } = await import('../files/examples.js')

  const { data, ensemble = 1, limit, report } = flags
  const head = await readHead(headPath)
  const description = pairWith(head, stored)
  const model = await loadMainNetwork(directory, description)
  const bar = progressBar('Evaluating')
  const evaluation = await evaluateCsps(model, head, readExamples(data, description, limit, flags), {
    ensemble,
    onProgress: (done) => bar.update(done, limit),
  }).finally(bar.stop)

  if (flags.json) print(JSON.stringify(evaluation.figures))
  else printTable(cspsRows(evaluation))
  if (!report) return
  const { renderCspsReport } = await import('../../toolkit/report/csps.js')
  await writeFile(report, renderCspsReport(description, evaluation, basename(data))).catch(cannotWrite)
}

function cannotWrite(cause: unknown): never {
  throw new VeilError('INVALID_ARGUMENT', `Cannot write the report: ${messageOf(cause)}`, { cause })
}
