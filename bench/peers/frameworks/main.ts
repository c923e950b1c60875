// Veil beside what a user would pick instead, from a plain input to its class, on the same weights.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Command, Option } from 'commander'
import { integerFrom } from '../../../cli/flag-values.js'
import { formatBytes, note } from '../../../cli/terminal.js'
import { sum } from '../../../engine/math/vectors.js'
import { memoryOf } from '../../phoenix/memory.js'
import { inTurn, pause, takeTurns } from '../../phoenix/turns.js'
import { table } from '../../report.js'
import { ratioOf, timeOf } from '../ratio.js'
import type { Answer, Contender } from './contender.js'
import { type Framework, SETTINGS, startPeer } from './peers.js'
import { type Sources, type Subject, subjectOf } from './subject.js'
import { startVeil } from './veil.js'

interface Flags extends Sources {
  readonly peers: Framework[]
  readonly turns: number
  readonly settings?: number
}

interface Row {
  readonly description: string
  readonly seconds: readonly number[]
  readonly others: readonly string[]
}

await new Command('node dist/bench/peers/frameworks/main.js')
  .description('A ratio says how many times as fast that plan of Veil is, by the median times.')
  .argument('<model-dir>', 'a perceptron or boosted trees, compiled with --reveal scores')
  .addOption(
    new Option('--peers <names...>', 'to compare').choices(Object.keys(SETTINGS)).makeOptionMandatory(),
  )
  .requiredOption('--calibration <inputs>', 'for the peers')
  .requiredOption('--data <inputs>', 'to predict')
  .option('--trees <file.onnx>', 'what the model was compiled from, if it is boosted trees')
  .option('--limit <count>', 'inputs for fidelity', integerFrom(1), 2000)
  .option('--turns <count>', 'at an encrypted prediction', integerFrom(1), 5)
  .option('--settings <count>', 'of each peer, fastest first (default: all)', integerFrom(1))
  .action(async (directory: string, flags: Flags) => {
    const folder = await mkdtemp(join(tmpdir(), 'veil-bench-'))
    try {
      console.log(await compare(await subjectOf(directory, flags, folder), flags))
    } finally {
      await rm(folder, { recursive: true })
    }
  })
  .parseAsync()

async function compare(subject: Subject, flags: Flags): Promise<string> {
  const { name, plans } = subject.model.description
  const veils = await inTurn(plans, (plan) => startVeil(subject, plan))
  const own: Answer[][] = veils.map(() => [])
  const rows: Row[] = []
  try {
    for (const framework of flags.peers) {
      for (const setting of SETTINGS[framework].slice(0, flags.settings)) {
        const peer = await startPeer(subject, framework, setting)
        note(peer.description)
        const [theirs, ...ours] = await race([peer, ...veils], subject, flags.turns)
        rows.push(await rowOf(peer, theirs, subject).finally(peer.close))
        for (const [index, answers] of ours.entries()) own[index].push(...answers)
      }
    }
    rows.unshift(...(await inTurn(veils, (veil, index) => rowOf(veil, own[index], subject))))
  } finally {
    await inTurn(veils, (veil) => veil.close())
  }
  const fidelity = `fidelity on ${subject.tests.length}`
  return table(
    [name, 'time', ...plans, 'keys', 'bytes', 'rounds', 'memory', fidelity, 'same class'],
    rows.map(({ description, seconds, others }, index) => [
      description,
      timeOf(seconds),
      ...plans.map((_, plan) => (index < plans.length ? '' : ratioOf(seconds, rows[plan].seconds))),
      ...others,
    ]),
  )
}

/** Returns each contender's answers, after a first that is not counted. */
async function race(contenders: readonly Contender[], { tests, classes }: Subject, turns: number) {
  const answers = await takeTurns(contenders, 1 + turns, async (contender, turn) => {
    await pause()
    const answer = await contender.predict(tests[turn])
    return { ...answer, isFaithful: answer.class === classes[turn] }
  })
  return answers.map((each) => each.slice(1))
}

async function rowOf(
  contender: Contender,
  answers: readonly (Answer & { isFaithful?: boolean })[],
  { classes }: Subject,
): Promise<Row> {
  const peaks = await inTurn(contender.pids, async (pid) => (await memoryOf(pid)).peak)
  const kept = (await contender.simulate()).filter((each, index) => each === classes[index])
  const others = [
    formatBytes(contender.keyBytes),
    formatBytes(answers[0].bytes),
    String(answers[0].rounds),
    formatBytes(sum(peaks)),
    `${((100 * kept.length) / classes.length).toFixed(2)}%`,
    `${answers.filter(({ isFaithful }) => isFaithful).length} of ${answers.length}`,
  ]
  return { description: contender.description, seconds: answers.map(({ seconds }) => seconds), others }
}
