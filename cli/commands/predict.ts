import { Command, Option } from 'commander'
import { assertEncoderOf } from '../../common/encoder/file.js'
import { refusal } from '../../common/errors.js'
import type { PhoenixAnswer, PhoenixModel, VeilClient, Watch } from '../../sdk/index.js'
import { addClientFlags, type ClientFlags, withClient, withProgress } from '../client.js'
import { encoderIfExample } from '../example-encoder.js'
import { FAILURE } from '../exit-status.js'
import { addFileFlags } from '../file-flags.js'
import { assertPathsExist, faultsOfPaths } from '../files/paths.js'
import { collect, parseCount, parseNames } from '../flag-values.js'
import { acceptLeakOption, addHeadFlags, refuseMissingHead } from '../head-flags.js'
import { type PlanFlags, planOption } from '../plan-flags.js'
import type { Scorer } from '../predict/outcomes.js'
import type { OpenedModel, RunFlags } from '../predict/run.js'
import { note } from '../terminal.js'

interface PredictFlags extends ClientFlags, PlanFlags, RunFlags {
  readonly model: string
  readonly modelVersion?: string
  readonly encoder?: string
  readonly acceptLeak?: boolean
  readonly batchSize?: number
  readonly transcript?: string
}

export function predictCommand(): Command {
  const command = new Command('predict')
    .description('ask a server about inputs that it never sees')
    .argument('[input...]', 'images, arrays, tables, folders, or - for standard input')
    .requiredOption('--model <name>', 'a model that the server has')
    .option('--model-version <version>', 'use this version instead of the newest')
    .addOption(planOption())
    .addOption(
      new Option(
        '--encoder <encoder.veil>',
        "the model's public first layers, if it has such a file",
      ).conflicts('head'),
    )
    .option('--text <text>', 'a text to ask about; it may be given again', collect)
    .option('--json', 'print one JSON object for each input')
    .option('--output <file.csv>', 'write one row for each input')
    .option('--keep <column,…>', 'copy these columns, such as an id, to the output', parseNames)
    .option('--transcript <file.jsonl>', 'list all that is sent to the server, with its size and what it is')
    .option('--resume', 'go on after the last row of the output, and redo its failed rows')
    .option(
      '--batch-size <count>',
      'the most inputs to encrypt in one call (default: as many as fit)',
      parseCount,
    )
  return addClientFlags(addFileFlags(addHeadFlags(command).addOption(acceptLeakOption()))).action(predict)
}

async function predict(paths: string[], flags: PredictFlags): Promise<void> {
  if (paths.length === 0 && !flags.text) throw refusal('Give an input: a file, a folder, or --text.')
  if (flags.text && flags.head) throw refusal('A CSPS model takes no text.')
  if (flags.resume && !flags.output) throw refusal('--resume needs the --output to go on with.')
  if (flags.keep && !flags.output && !flags.json)
    throw refusal('--keep needs --output or --json to copy columns to.')
  const own = [flags.head ?? [], flags.encoder ?? []].flat()
  await assertPathsExist(own)
  // Without an output file to protect, a missing path among good ones gets its own error and the rest go on.
  const faults = await faultsOfPaths(paths)
  if (faults.length > 0 && (faults.length === paths.length || flags.output)) throw refusal(faults[0])
  if (faults.length > 0) note(`Warning: ${faults[0]}`)

  const { Output } = await import('../predict/output.js')
  const sources = [...paths, ...own]
  const output = flags.output ? await Output.open(flags.output, sources) : undefined
  const { Transcript } = await import('../predict/transcript.js')
  const transcript = flags.transcript ? await Transcript.open(flags.transcript, sources, flags) : undefined
  // If the reader of standard output leaves early, the process exits before the output file is finished.
  const failUnfinished = (): void => {
    note(`veil: ${flags.output} is unfinished. Run it again with --resume to go on.`)
    process.exitCode = FAILURE
  }
  if (output) process.once('exit', failUnfinished)
  const run = async (client: VeilClient): Promise<void> => {
    const model = await (flags.head ? openCsps(client, flags.head, flags) : openPhoenix(client, paths, flags))
    const { Run } = await import('../predict/run.js')
    await new Run(paths, model, flags).start(output)
  }
  await withClient(flags, run, transcript?.watchers).finally(() => {
    process.off('exit', failUnfinished)
    return transcript?.close()
  })
}

async function openPhoenix(client: VeilClient, paths: string[], flags: PredictFlags): Promise<OpenedModel> {
  const { modelVersion: version, plan, batchSize } = flags
  const description = await client.describe(flags.model, { version, plan })
  refuseMissingHead(description, flags)
  const { encoderForSdk } = await import('../files/raw.js')
  const encoderPath = flags.encoder ?? (await encoderIfExample(description))
  const encoder = encoderPath ? await encoderForSdk(encoderPath) : undefined
  assertEncoderOf(description, encoder)
  if (flags.text && encoder?.ref.kind !== 'text') throw refusal(`${flags.model} takes no text.`)
  const { canReread } = await import('../files/inputs.js')
  // Otherwise the time that a file takes to decode would decide how many inputs share a call.
  const fullBatches = await canReread(paths)
  let model: PhoenixModel<PhoenixAnswer> | undefined
  const score: Scorer = async function* (inputs, options) {
    // The rows' categories and the output's columns are those of the version that was described.
    const isPinned = flags.output || description.input.columns
    const wanted = { version: isPinned ? description.version : version, plan, encoder: encoder?.source }
    model ??= await withProgress((watch) =>
      client.phoenix<PhoenixAnswer>(flags.model, { ...watch, ...wanted }),
    )
    let shown: Watch | undefined
    const results = model.predictStream(inputs, {
      batchSize,
      fullBatches,
      ...options,
      onProgress: (progress) => shown?.onProgress?.(progress),
    })
    // Only the first answer shows its stages. After it, the bar counts answers.
    const first = await withProgress((watch) => {
      shown = watch
      return results.next()
    })
    shown = undefined
    if (!first.done) yield first.value
    yield* results
  }
  return { description, score, raw: encoder?.terms.input }
}

async function openCsps(client: VeilClient, head: string, flags: PredictFlags): Promise<OpenedModel> {
  const { ensemble, modelVersion, acceptLeak } = flags
  const model = await client.csps(flags.model, { head, acceptLeak })
  const { description } = model
  if (modelVersion && modelVersion !== description.version)
    throw refusal(`${head} is for version ${description.version}, not ${modelVersion}.`)
  return { description, score: (inputs) => model.predictStream(inputs, { ensemble }) }
}
