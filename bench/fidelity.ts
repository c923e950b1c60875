// `node dist/bench/fidelity.js MODEL_DIR ANSWERS.json [--clear N] [--simulated N] [--encrypted N]` sets a compiled text
// model beside the framework that trained it. ANSWERS.json has `inputs`, a list of texts, and their `scores` there.
// For an image network with an encoder, they are the paths of photographs.

import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import sharp from 'sharp'
import { Encoder, type RawInput } from '../common/encoder/encoder.js'
import { ENCODER_FILE } from '../common/encoder/file.js'
import { VeilError } from '../common/errors.js'
import { applyEnding } from '../common/models/ending.js'
import { orOutOfRange } from '../common/models/guard.js'
import { classOf, readScores } from '../common/models/verdict.js'
import { Runner as PlainRunner } from '../compiler/calibrate/runner.js'
import { PlainNetwork } from '../compiler/graph/network.js'
import { loadCompiledModel } from '../compiler/store/load.js'
import { loopsOf } from '../engine/evaluators/select.js'
import { largest, spaced } from '../engine/math/vectors.js'
import { encryptedRunner, type Runner, simulatedRunner } from '../evaluation/runners.js'
import { duration, median, table } from './report.js'

/** Gives an input's scores, or undefined if it left a range. */
type Backend = (input: Float32Array) => Promise<ArrayLike<number> | undefined>

const count = { type: 'string', default: '0' } as const
const { values: counts, positionals } = parseArgs({
  options: { clear: count, simulated: count, encrypted: count },
  allowPositionals: true,
})
const [directory, answers] = positionals
const { inputs, scores }: { inputs: string[]; scores: number[][] } = JSON.parse(
  await readFile(answers, 'utf8'),
)
const { description, network, plans } = await loadCompiledModel(directory)
const encoder = await Encoder.open(await readFile(join(directory, ENCODER_FILE)))

const served =
  (runner: Runner): Backend =>
  async (input) => {
    const answer = orOutOfRange(() => readScores(description, runner.slots(input)))
    return answer instanceof VeilError ? undefined : answer.scores
  }

const BACKENDS: Record<keyof typeof counts, () => Promise<Backend>> = {
  async clear() {
    const [runner, plain] = [await PlainRunner.open(network), new PlainNetwork(network)]
    return async (input) => {
      const logits = await runner.logits(plain, input)
      return logits.every(Number.isFinite) ? applyEnding(description.ending, logits) : undefined
    }
  },
  simulated: async () => served(simulatedRunner(plans[0], await loopsOf('native'))),
  encrypted: async () => served(await encryptedRunner(plans[0])),
}

async function rawInputOf(input: string): Promise<RawInput> {
  if (encoder.terms.input.kind === 'text') return input
  const { data, info } = await sharp(input).autoOrient().raw().toBuffer({ resolveWithObject: true })
  return { data, width: info.width, height: info.height, channels: info.channels }
}

async function measure(name: keyof typeof counts): Promise<string[]> {
  const backend = await BACKENDS[name]()
  const chosen = spaced([...inputs.keys()], Number(counts[name]))
  const [errors, seconds]: number[][] = [[], []]
  let same = 0
  for (const at of chosen) {
    const { values } = await encoder.encode(await rawInputOf(inputs[at]))
    const start = process.cpuUsage()
    const got = await backend(values)
    const { user, system } = process.cpuUsage(start)
    seconds.push((user + system) / 1e6)
    if (!got) continue
    same += Number(classOf(got) === classOf(scores[at]))
    errors.push(largest(scores[at].map((score, output) => Math.abs(score - got[output]))))
  }
  const figures = [chosen.length, same, chosen.length - errors.length].map(String)
  return [
    name,
    ...figures,
    ...[median(errors), largest(errors)].map((error) => error.toPrecision(2)),
    duration(median(seconds)),
  ]
}

const rows: string[][] = []
for (const name of Object.keys(BACKENDS) as (keyof typeof counts)[])
  if (Number(counts[name]) > 0) rows.push(await measure(name))
console.log(
  table(
    ['back end', 'inputs', 'same class', 'out of range', 'median error', 'largest', 'CPU for each'],
    rows,
  ),
)
await encoder.close()
