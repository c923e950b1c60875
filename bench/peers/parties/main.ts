// Veil's `light` plan beside a system that also has rounds, on the same weights and the same link.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Command, Option } from 'commander'
import { integerFrom } from '../../../cli/flag-values.js'
import { formatBytes } from '../../../cli/terminal.js'
import { classOf } from '../../../common/models/verdict.js'
import { largest, sum } from '../../../engine/math/vectors.js'
import { cpuSeconds } from '../../csps/usage.js'
import { inTurn, pause, takeTurns, timed } from '../../phoenix/turns.js'
import { duration, median, table } from '../../report.js'
import { ratioOf, timeOf } from '../ratio.js'
import type { Contender } from './contender.js'
import { bytesMovedBy, LINKS, Link, type LinkName } from './link.js'
import { FRACTION_BITS, type Source, startSpu, type WordBits } from './spu.js'
import { type Subject, subjectOf, type Test } from './subject.js'
import { startVeil } from './veil.js'

interface Flags extends Omit<Source, 'network'> {
  readonly words: string[]
  readonly parts: (LinkName | 'fidelity')[]
  readonly turns: number
  readonly limit: number
}

const AGREEMENT = ['same class', 'median error']

const someOf = (flags: string, description: string, choices: string[]): Option =>
  new Option(flags, description).choices(choices).default(choices)

await new Command('node dist/bench/peers/parties/main.js')
  .description('A ratio says how many times as fast Veil is.')
  .argument('<model-dir>', 'a residual network or MiniLM, compiled with --reveal scores')
  .argument('<network.onnx>', 'what it was compiled from')
  .argument('<inputs>', 'to predict')
  .option('--public-until <tensor>', 'as it was given to veil compile')
  .addOption(someOf('--words <bits...>', "the sizes of SPU's words", Object.keys(FRACTION_BITS)))
  .addOption(someOf('--parts <names...>', 'to measure', [...Object.keys(LINKS), 'fidelity']))
  .option('--turns <count>', 'at an encrypted prediction', integerFrom(1), 3)
  .option('--limit <count>', 'inputs for fidelity', integerFrom(1), 100)
  .action(async (directory: string, network: string, data: string, flags: Flags) => {
    const folder = await mkdtemp(join(tmpdir(), 'veil-bench-'))
    const contenders: Contender[] = []
    try {
      const count = Math.max(flags.turns, flags.parts.includes('fidelity') ? flags.limit : 0)
      const subject = await subjectOf(directory, data, count, folder)
      contenders.push(await startVeil(subject))
      for (const bits of flags.words)
        contenders.push(await startSpu(subject, { ...flags, network }, Number(bits) as WordBits))
      for (const part of flags.parts) {
        const report =
          part === 'fidelity' ? fidelity(contenders, subject) : race(contenders, subject, part, flags.turns)
        console.log(await report)
      }
    } finally {
      await inTurn(contenders, (contender) => contender.close())
      await rm(folder, { recursive: true })
    }
  })
  .parseAsync()

async function race(
  contenders: readonly Contender[],
  { model, tests }: Subject,
  name: LinkName,
  turns: number,
): Promise<string> {
  const isRelayed = name !== 'loopback'
  const sides = await inTurn(contenders, async (contender) => {
    const link = new Link(name)
    const session = await contender.connect(link)
    const setUp = link.takeTraffic()
    if (contender.warmsUp) await session.predict(tests[0])
    return { link, session, setUp }
  })
  const answers = await takeTurns(sides, turns, async ({ link, session }, turn) => {
    await pause()
    link.takeTraffic()
    const cpuSoFar = (): number => sum(session.pids.map(cpuSeconds))
    const before = { cpu: cpuSoFar(), bytes: bytesMovedBy(session.pids[0]) }
    const { seconds, scores } = await timed(async () => ({ scores: await session.predict(tests[turn]) }))
    const traffic = isRelayed
      ? link.takeTraffic()
      : { bytes: bytesMovedBy(session.pids[0]) - before.bytes, rounds: 0 }
    return { seconds, scores, cpu: cpuSoFar() - before.cpu, ...traffic }
  })
  for (const { link, session } of sides) await session.close().finally(() => link.close())

  const times = answers.map((each) => each.map(({ seconds }) => seconds))
  const rows = sides.map(({ session, setUp }, side) => {
    const own = answers[side]
    const [cpu, bytes, rounds] = (['cpu', 'bytes', 'rounds'] as const).map((key) =>
      median(own.map((each) => each[key])),
    )
    return [
      contenders[side].description,
      timeOf(times[side]),
      side === 0 ? '' : ratioOf(times[side], times[0]),
      duration(cpu),
      ...agreement(
        own.map(({ scores }) => scores),
        tests,
      ),
      formatBytes(bytes),
      duration(session.setUpSeconds),
      ...(isRelayed ? [formatBytes(setUp.bytes), String(rounds)] : []),
    ]
  })
  const header = [`${model.description.name} ${LINKS[name]}`, 'time', 'ratio', 'CPU', ...AGREEMENT]
  return table([...header, 'bytes', 'set-up', ...(isRelayed ? ["set-up's bytes", 'rounds'] : [])], rows)
}

async function fidelity(contenders: readonly Contender[], { model, tests }: Subject): Promise<string> {
  const rows = await inTurn(contenders, async (contender) => [
    contender.description,
    ...agreement(await contender.simulate(), tests),
  ])
  return table([`${model.description.name}, simulated`, ...AGREEMENT], rows)
}

/** How well answers agree with the original network's. An input's error is that of its worst score. */
function agreement(answers: readonly (ArrayLike<number> | undefined)[], tests: readonly Test[]): string[] {
  const pairs = answers.flatMap((got, index) => (got ? [{ got, wanted: tests[index].scores }] : []))
  const kept = pairs.filter(({ got, wanted }) => classOf(got) === classOf(wanted))
  const errors = pairs.map(({ got, wanted }) => largest(wanted.map((score, at) => Math.abs(score - got[at]))))
  return [`${kept.length} of ${answers.length}`, median(errors).toPrecision(2)]
}
