// How near a model's prediction comes to the machine's peak rate of modular multiplications.

import { Command } from 'commander'
import { integerFrom } from '../../../cli/flag-values.js'
import type { PlanName } from '../../../common/models/description.js'
import { loadCompiledModel } from '../../../compiler/store/load.js'
import { loadAddon } from '../../../engine/evaluators/native/addon.js'
import { planOf } from '../../../engine/model/model.js'
import { probeKernels } from '../../native/probe.js'
import { inTurn } from '../../phoenix/turns.js'
import { median, table } from '../../report.js'
import { ratioOf, timeOf } from '../ratio.js'
import { serverTimes } from './server-time.js'
import { workIn } from './work.js'

const THREADS = [1, 2]

const billions = (count: number): string => `${Number((count / 1e9).toPrecision(3))} G`
const percent = (share: number): string => `${(100 * share).toFixed(1)}%`

await new Command('node dist/bench/peers/limit/main.js')
  .description("The server's time for one prediction, against that of its multiplications at the peak rate.")
  .argument('<model-dir>', 'any compiled model')
  .option('--plan <name>', 'to measure', 'light')
  .option('--turns <count>', 'on each number of threads', integerFrom(1), 5)
  .action(async (directory: string, flags: { plan: PlanName; turns: number }) => {
    const plan = planOf(await loadCompiledModel(directory), flags.plan)
    const { name, encryption } = plan.description
    const { ringDegree } = encryption
    const { butterflies, products } = workIn(plan)
    const [instructions] = (await loadAddon()).instructionSets
    const times = await serverTimes(plan, THREADS, flags.turns)
    const probes = await inTurn(THREADS, (threads) => probeKernels({ ringDegree, instructions, threads }))
    const rows = probes.map(({ multiplicationsPerSecond: peak }, index) => [
      String(THREADS[index]),
      timeOf(times[index]),
      ratioOf(times[0], times[index]),
      `${billions(peak)}/s`,
      percent((butterflies + products) / median(times[index]) / peak),
    ])
    const [{ transformSeconds, multiplicationsPerSecond }] = probes
    const bare = (ringDegree * Math.log2(ringDegree)) / 2 / transformSeconds / multiplicationsPerSecond
    console.log(
      `${name} on ${flags.plan} has ${billions(butterflies + products)} multiplications, ${billions(butterflies)} ` +
        `of them in NTTs. A bare NTT reaches ${percent(bare)} of the peak on ${instructions}.\n`,
    )
    console.log(table(['threads', 'time', 'against one', 'peak', 'share of the peak'], rows))
  })
  .parseAsync()
