// Veil's native evaluator beside other CKKS libraries, on one verdict of each plan. A peer can take several
// gigabytes, so they come one at a time.

import { cpus } from 'node:os'
import { Command } from 'commander'
import { integerFrom } from '../../../cli/flag-values.js'
import { note } from '../../../cli/terminal.js'
import type { PlanName } from '../../../common/models/description.js'
import { loadCompiledModel } from '../../../compiler/store/load.js'
import type { CompiledModel } from '../../../compiler/store/model.js'
import { loadAddon } from '../../../engine/evaluators/native/addon.js'
import { planOf } from '../../../engine/model/model.js'
import { firstInputs } from '../../inputs.js'
import { inTurn } from '../../phoenix/turns.js'
import { checkVotes, type Duel, raceKernels, raceVerdict } from './heat.js'
import { LIBRARIES, type Library, type Peer, startPeer } from './peers.js'
import { comparison, type Heat, settingsTried } from './report.js'
import { type Tasks, tasksOf, VERDICT } from './tasks.js'
import { openClient, Veil } from './veil.js'

const FORMS = [
  { name: 'one thread', threads: 1, avx2: false },
  { name: 'two threads', threads: 2, avx2: false },
  { name: 'AVX2 alone', threads: 1, avx2: true },
]
type Form = (typeof FORMS)[number] & { readonly veil: Veil }

interface Flags {
  readonly plans: PlanName[]
  readonly libraries: string[]
  readonly turns: number
}

await new Command('node dist/bench/peers/libraries/main.js')
  .description('A ratio says how many times as fast Veil is, by the median times.')
  .argument('<model-dir>', 'a compiled model that gives verdicts, with the light and one-round plans')
  .argument('<inputs>', 'the first is used')
  .option('--plans <names...>', 'to compare', ['light', 'one-round'])
  .option(
    '--libraries <names...>',
    'to compare',
    LIBRARIES.map(({ name }) => name),
  )
  .option('--turns <count>', 'for each setting', integerFrom(1), 3)
  .action(async (directory: string, data: string, flags: Flags) => {
    const model = await loadCompiledModel(directory)
    const [input] = await firstInputs(data, model.description.input, 1)
    console.log(`${model.description.name} on ${cpus()[0].model}, ${flags.turns} turns\n`)
    for (const plan of flags.plans) console.log(await compare(model, plan, input, flags))
  })
  .parseAsync()

async function compare(
  model: CompiledModel,
  name: PlanName,
  input: Float32Array,
  flags: Flags,
): Promise<string> {
  const tasksFor = (each: PlanName): Tasks => tasksOf(planOf(model, each), input)
  const [plan, tasks] = [planOf(model, name), tasksFor(name)]
  note(`${name}: making keys`)
  const client = await openClient(plan.description.encryption)
  const [fastest] = (await loadAddon()).instructionSets
  const distinct = FORMS.filter(({ avx2 }) => !avx2 || fastest !== 'avx2')
  const forms = await inTurn(distinct, async (form) => {
    const options = { threads: form.threads, instructions: form.avx2 ? 'avx2' : fastest } as const
    const veil = await Veil.open(options, tasks, client)
    await veil.run(VERDICT)
    checkVotes('Veil', await veil.votes(), tasks.votes)
    return { ...form, veil }
  })

  const heats: Heat[] = []
  for (const library of LIBRARIES.filter((each) => flags.libraries.includes(each.name))) {
    for (const setting of library.settings) {
      const peer = await startPeer(library, setting, name, tasksFor)
      if (!peer) continue
      note(`${name}: ${peer.description}`)
      heats.push(await runHeat(library, peer, forms, flags.turns).finally(peer.close))
    }
  }
  if (heats.length === 0) throw new Error(`Name some of ${LIBRARIES.map((each) => each.name).join(', ')}.`)

  for (const { veil } of forms) veil.close()
  return [
    comparison(`the verdict on ${name}`, heats, 'verdicts'),
    comparison('kernels, on one thread', heats, 'kernels'),
    settingsTried(
      heats,
      forms.map((form) => form.name),
    ),
  ].join('\n')
}

async function runHeat(library: Library, peer: Peer, forms: readonly Form[], turns: number): Promise<Heat> {
  // This run is not timed: it does the refreshes, and fills the library's pools of memory.
  await peer.onThreads(Math.max(...library.threads)).run(VERDICT)
  const verdicts = new Map<string, Duel>()
  for (const threads of library.threads) {
    const contender = peer.onThreads(threads)
    const met = forms.filter((form) => form.threads === threads && !(form.avx2 && library.usesAvx512))
    const veils = met.map(({ veil }) => veil)
    const duels = await raceVerdict(contender, veils, turns)
    for (const [index, { name }] of met.entries()) verdicts.set(name, duels[index])
    checkVotes(peer.description, await contender.votes(), peer.expectedVotes)
  }
  const kernels = await raceKernels(peer.onThreads(1), forms[0].veil, peer.kernels, turns)
  return { library: library.name, description: peer.description, verdicts, kernels }
}
