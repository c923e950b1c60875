// Phoenix from SDK to verdict, over gRPC: a table for each model, with a column for each plan.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Command, InvalidArgumentError } from 'commander'
import { rawReading, readEncoderFile } from '../../cli/files/raw.js'
import { integerFrom } from '../../cli/flag-values.js'
import { formatBytes, note } from '../../cli/terminal.js'
import { ENCODER_FILE } from '../../common/encoder/file.js'
import { PLAN_NAMES, type PlanName } from '../../common/models/description.js'
import { packagePath } from '../../common/paths.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { planOf } from '../../engine/model/model.js'
import { firstInputs } from '../inputs.js'
import { table } from '../report.js'
import { CALLERS, Contender } from './contender.js'
import type { Part } from './part.js'
import { bulk } from './parts/bulk.js'
import { memory, reloads } from './parts/callers.js'
import { link, linkStart } from './parts/link.js'
import { long } from './parts/long.js'
import { stall } from './parts/stall.js'
import { start } from './parts/start.js'
import { handicapped, warm } from './parts/warm.js'
import { sharedKeyBytes } from './shared-keys.js'
import { inTurn } from './turns.js'

const PARTS: Record<string, Part> = {
  start,
  warm,
  bulk,
  link,
  'link-start': linkStart,
  stall,
  long,
  memory,
  reloads,
  'one-thread': handicapped('on one thread', ['--threads', '1']),
  'no-add-on': handicapped('without the add-on', ['--evaluator', 'reference'], 2),
}
/** The one part that is about all the models together. */
const SHARED_KEYS = 'shared-keys'
const EXAMPLE = `${packagePath('examples/models/mnist-phoenix')}=${packagePath('examples/digits')}`

interface Flags {
  readonly plan?: PlanName[]
  readonly parts: string[]
  readonly predictions: number
  readonly rows: number
  readonly starts: number
  readonly callers: number
  readonly keep?: string
}

const partNames = [...Object.keys(PARTS), SHARED_KEYS]
await new Command('npm run bench --')
  .description('A ratio says how many times as fast a column is as the first: median (least–most).')
  .argument('[MODEL_DIR=INPUTS...]', 'compiled models, each with inputs for it', [EXAMPLE])
  .option(
    '--plan <a,b>',
    "a column for each of these plans; by default the model's first",
    someOf(PLAN_NAMES),
  )
  .option('--parts <a,b>', `of ${partNames.join(', ')}`, someOf(partNames), ['start', 'warm'])
  .option('--predictions <count>', 'turns at a warm prediction', integerFrom(1), 10)
  .option('--rows <count>', 'for scoring in bulk', integerFrom(1), 2000)
  .option('--starts <count>', 'turns at starting with no keys', integerFrom(1), 1)
  .option('--callers <count>', 'for memory and reloads', integerFrom(2, CALLERS.length), 10)
  .option('--keep <dir>', 'keeps the keys here, so that a later run need not make them')
  .action(run)
  .parseAsync()

function someOf(choices: readonly string[]): (text: string) => string[] {
  return (text) => {
    const names = text.split(',')
    if (names.every((name) => choices.includes(name))) return names
    throw new InvalidArgumentError(`Give some of ${choices.join(', ')}.`)
  }
}

async function run(pairs: string[], flags: Flags): Promise<void> {
  const subjects = pairs.map((pair) => pair.split('='))
  if (subjects.some(({ length }) => length !== 2)) throw new Error('Give each model as MODEL_DIR=INPUTS.')
  const folder = flags.keep ?? (await mkdtemp(join(tmpdir(), 'veil-bench-')))
  try {
    if (flags.parts.some((name) => name in PARTS)) {
      for (const [directory, data] of subjects) console.log(await measure(directory, data, folder, flags))
    }
    if (flags.parts.includes(SHARED_KEYS)) {
      const directories = subjects.map(([directory]) => directory)
      const bytes = await sharedKeyBytes(directories, join(folder, `.${SHARED_KEYS}`))
      console.log(`Keys for all these models together, on light: ${formatBytes(bytes)}`)
    }
  } finally {
    if (!flags.keep) await rm(folder, { recursive: true })
  }
}

async function measure(directory: string, data: string, folder: string, flags: Flags): Promise<string> {
  const model = await loadCompiledModel(directory)
  const { name, input: own } = model.description
  const encoder = own.encoder && (await readEncoderFile(join(directory, ENCODER_FILE)))
  const { input, options } = encoder ? rawReading(encoder.terms.input, {}) : { input: own, options: {} }
  const descriptions = (flags.plan ?? [undefined]).map((plan) => planOf(model, plan).description)
  const contenders = await inTurn(descriptions, (description) =>
    Contender.open({ modelDirectory: directory, description, folder: join(folder, name, description.plan) }),
  )
  const subject = {
    model,
    contenders,
    inputs: await firstInputs(data, input, flags.predictions, options),
    rows: flags.parts.includes('bulk') ? await firstInputs(data, input, flags.rows, options) : [],
    starts: flags.starts,
    callers: CALLERS.slice(0, flags.callers),
  }

  const rows: string[][] = []
  for (const part of flags.parts.filter((each) => each in PARTS)) {
    note(`${name}: ${part}`)
    const figures = await PARTS[part](subject).finally(() => inTurn(contenders, (each) => each.stop()))
    rows.push(...Object.entries(figures).map(([heading, cells]) => [heading, ...cells]))
  }
  return table([name, ...descriptions.map(({ plan }) => plan)], rows)
}
