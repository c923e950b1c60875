import { Command } from 'commander'
import { VeilError } from '../../common/errors.js'
import type { ModelDescription, VeilClient } from '../../sdk/index.js'
import { type Answer, describeAnswer, describeCost } from '../answers.js'
import { addClientFlags, type ClientFlags, withClient, withProgress } from '../client.js'
import { exitStatusOf, FAILURE } from '../exit-status.js'
import { addFileFlags } from '../file-flags.js'
import type { ReadOptions, Sample } from '../files/sample.js'
import { addHeadFlags, type HeadFlags, refuseMissingHead } from '../head-flags.js'
import { type PlanFlags, planOption } from '../plan-flags.js'
import { note, print } from '../terminal.js'

interface PredictFlags extends ClientFlags, HeadFlags, PlanFlags, ReadOptions {
  model: string
  modelVersion?: string
  json?: boolean
}

type Predictor = (input: Float32Array) => Promise<Answer>

export function predictCommand(): Command {
  const command = new Command('predict')
    .description('ask a server about inputs that it never sees')
    .argument('<input...>', 'images, arrays, tables, folders, or - for standard input')
    .requiredOption('--model <name>', 'a model that the server has')
    .option('--model-version <version>', 'pin a version instead of following the newest')
    .addOption(planOption())
    .option('--json', 'print one JSON object for each input')
  return addClientFlags(addFileFlags(addHeadFlags(command))).action((paths: string[], flags: PredictFlags) =>
    withClient(flags, (client) =>
      flags.head ? predictWithHead(client, paths, flags.head, flags) : predict(client, paths, flags),
    ),
  )
}

async function openPredictor(client: VeilClient, flags: PredictFlags): Promise<Predictor> {
  const model = await withProgress((watch) =>
    client.phoenix(flags.model, { ...watch, version: flags.modelVersion, plan: flags.plan }),
  )
  return (input) => withProgress((watch) => model.predict(input, watch))
}

async function predict(client: VeilClient, paths: string[], flags: PredictFlags): Promise<void> {
  const { readInputs } = await import('../files/inputs.js')
  const description = await client.describe(flags.model, { version: flags.modelVersion, plan: flags.plan })
  refuseMissingHead(description, flags)
  let predictor: Predictor | undefined

  for await (const entry of readInputs(paths, description.input, flags)) {
    if ('error' in entry) {
      reportError(entry.name, entry.error, description, flags)
      continue
    }
    try {
      // Keys are made for the first good input, so bad ones cost nothing.
      predictor ??= await openPredictor(client, flags)
      reportAnswer(entry, await predictor(entry.input), flags)
    } catch (error) {
      if (!(error instanceof VeilError)) throw error
      reportError(entry.name, error, description, flags)
      // Any other failure is the server's or the connection's, and the inputs that remain would meet it too.
      if (error.code !== 'OUT_OF_PLANNED_RANGE') return
    }
  }
}

/** CSPS inputs share one stream, with many in flight. */
async function predictWithHead(
  client: VeilClient,
  paths: string[],
  head: string,
  flags: PredictFlags,
): Promise<void> {
  const { readInputs } = await import('../files/inputs.js')
  const { defaultWindow } = await import('../../sdk/csps/classifier.js')
  const { inOrder } = await import('../../sdk/csps/in-order.js')
  const { ensemble, modelVersion } = flags
  const model = await client.csps(flags.model, { head })
  const { description } = model
  if (modelVersion && modelVersion !== description.version) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${head} is for version ${description.version}, not ${modelVersion}.`,
    )
  }

  const outcomes = inOrder(
    readInputs(paths, description.input, flags),
    async (entry, signal) => ({
      entry,
      outcome:
        'error' in entry
          ? entry.error
          : await model.predict(entry.input, { ensemble, signal }).catch((error: VeilError) => error),
    }),
    { window: defaultWindow(description, ensemble) },
  )
  for await (const { entry, outcome } of outcomes) {
    if (outcome instanceof Error) reportError(entry.name, outcome, description, flags)
    else reportAnswer(entry, outcome, flags)
  }
}

function reportAnswer(
  { name: input, warning }: Pick<Sample, 'name' | 'warning'>,
  answer: Answer,
  { json }: PredictFlags,
): void {
  if (json) print(JSON.stringify({ input, ...answer, warning }))
  else print(`${input}: ${describeAnswer(answer)} (${describeCost(answer)})`)
}

function reportError(input: string, error: VeilError, model: ModelDescription, { json }: PredictFlags): void {
  const { code, message } = error
  if (process.exitCode !== FAILURE) process.exitCode = exitStatusOf(error)
  if (!json) {
    note(`${input}: ${message}`)
    return
  }
  // A refused input costs nothing; what a failed call cost is not known.
  const cost = code === 'INVALID_ARGUMENT' ? 0 : null
  const receipt = { model: model.name, version: model.version, requestId: null }
  const spent = { bytesSent: cost, bytesReceived: cost, seconds: cost }
  print(
    JSON.stringify({ input, ...receipt, status: 'error', class: null, label: null, ...spent, code, message }),
  )
}
