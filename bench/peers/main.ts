// Veil's native evaluator beside other CKKS libraries, on one prediction of the `classic` plan, whose keys all of them
// have. Each peer takes some 4 GB, so they come one at a time, and each is interleaved with Veil in a heat of its own.

import { cpus } from 'node:os'
import { parseArgs } from 'node:util'
import { messageOf } from '../../common/errors.js'
import { loadAddon } from '../../engine/backends/native/addon.js'
import { type NativeOptions, openNativeEvaluator } from '../../engine/backends/native/index.js'
import { openWasmEvaluator } from '../../engine/backends/wasm/index.js'
import { loadCompiledModel } from '../../engine/model/load.js'
import { planOf } from '../../engine/model/model.js'
import { probeKernels } from '../native/probe.js'
import { table } from '../report.js'
import type { Contender } from './contender.js'
import { driverPath, startDriver } from './driver.js'
import { type Heat, runHeat } from './heat.js'
import { type Client, openClient, Replay } from './replay.js'
import { comparison, machineLimit, typicalTime } from './report.js'
import { type Tasks, tasksOf } from './tasks.js'
import { workloadOf } from './workload.js'

const USAGE = 'Usage: node dist/bench/peers/main.js MODEL_DIR [--rounds N] [--without-node-seal]'

/** A result further than this from Veil's could round to another verdict, so its time would mean nothing. */
const MAX_DEVIATION = 0.25

const NATIVE: Record<string, NativeOptions & { threads: number }> = {
  Veil: { threads: 1 },
  'Veil ×2': { threads: 2 },
  'Veil AVX2': { threads: 1, instructions: 'avx2' },
}

/** Each driver, its contenders' threads, and the forms of Veil that it is compared with. */
const PEERS: readonly { driver: string; threads: Record<string, number>; against: string[] }[] = [
  { driver: 'seal-hexl', threads: { 'SEAL+HEXL': 1, 'SEAL+HEXL ×2': 2 }, against: ['Veil', 'Veil ×2'] },
  { driver: 'lattigo', threads: { Lattigo: 1, 'Lattigo ×2': 2 }, against: ['Veil', 'Veil ×2', 'Veil AVX2'] },
  { driver: 'seal-avx2', threads: { 'SEAL AVX2': 1 }, against: ['Veil AVX2'] },
]

const NOTES = `A cell is the median time, then how many times as fast the first column is: median (least–most) over the rounds.
×2: neither peer has threads of its own, so its driver runs independent operations side by side, critical path first.
AVX2: SEAL is built for x86-64-v3 without HEXL, which has no AVX2 kernels. Lattigo is scalar Go, built for x86-64-v3.
Lattigo takes, for each key, the fastest number of special primes that keeps the key's modulus within the limit.
`

async function withInstructions(options: (typeof NATIVE)[string]): Promise<Required<NativeOptions>> {
  return { instructions: (await loadAddon()).instructionSets[0], ...options }
}

async function openVeil(tasks: Tasks, client: Client): Promise<Record<string, Contender>> {
  const parameters = tasks.description.encryption
  const forms: Record<string, Contender> = {}
  for (const [name, chosen] of Object.entries(NATIVE)) {
    const options = await withInstructions(chosen)
    const transform = async (): Promise<number> =>
      (await probeKernels({ ringDegree: parameters.ringDegree, ...options })).transformSeconds
    const evaluator = await openNativeEvaluator(parameters, options)
    const description = `native, ${options.instructions}`
    forms[name] = new Replay(
      description,
      evaluator,
      tasks,
      client,
      options.threads === 1 ? transform : undefined,
    )
  }
  return forms
}

async function main(): Promise<void> {
  const { positionals, values } = parseArgs({
    allowPositionals: true,
    options: { rounds: { type: 'string', default: '4' }, 'without-node-seal': { type: 'boolean' } },
  })
  const rounds = Number(values.rounds)
  if (positionals.length !== 1 || !Number.isInteger(rounds) || rounds < 1) throw new Error(USAGE)
  const paths = PEERS.map(({ driver }) => driverPath(driver))
  const plan = planOf(await loadCompiledModel(positionals[0]), 'classic')
  const tasks = tasksOf(plan)
  const workload = workloadOf(tasks)
  const { ringDegree, primes } = workload.parameters

  console.error('Making keys and encoding weights')
  const client = await openClient(plan.description.encryption)
  const veil = await openVeil(tasks, client)
  const heats: Heat[] = []
  const checks: { name: string; description: string; deviation: number }[] = []
  const race = async (
    peers: Record<string, Contender>,
    against: string[],
    predictOnce = false,
  ): Promise<void> => {
    const contenders = { ...Object.fromEntries(against.map((name) => [name, veil[name]])), ...peers }
    const heat = await runHeat(workload, contenders, { rounds, predictOnce })
    heats.push(heat)
    const [reference] = heat.results.values()
    for (const [name, slots] of heat.results) {
      if (checks.some((check) => check.name === name)) continue
      const distance = Array.from(slots).reduce(
        (most, slot, at) => Math.max(most, Math.abs(slot - reference[at])),
        0,
      )
      checks.push({
        name,
        description: contenders[name].description,
        deviation: distance / plan.description.result.scale,
      })
    }
    for (const peer of Object.values(peers)) peer.close()
  }

  for (const [index, { threads, against }] of PEERS.entries()) {
    const withThreads = await startDriver(paths[index], workload)
    await race(
      Object.fromEntries(Object.entries(threads).map(([name, count]) => [name, withThreads(count)])),
      against,
    )
  }
  if (!values['without-node-seal']) {
    const wasm = new Replay(
      "Veil's wasm back end",
      await openWasmEvaluator(workload.parameters),
      tasks,
      client,
    )
    await race({ 'node-seal': wasm }, ['Veil'], true)
  }

  const timings = heats.map((heat) => heat.timings)
  const limits = []
  for (const [name, options] of Object.entries(NATIVE)) {
    veil[name].close()
    const seconds = typicalTime(timings, 'prediction', name)
    limits.push({
      name,
      seconds,
      peaks: await probeKernels({ ringDegree, ...(await withInstructions(options)) }),
    })
  }
  const report = [
    `${plan.description.name}: ring degree ${ringDegree}, ${primes.length} primes, ` +
      `${workload.programs.prediction.operations.length} operations. ${cpus()[0].model}, ${rounds} rounds.\n`,
    comparison('One thread', timings, 'Veil', ['SEAL+HEXL', 'Lattigo', 'node-seal']),
    comparison('Two threads', timings, 'Veil ×2', ['SEAL+HEXL ×2', 'Lattigo ×2', 'Veil']),
    comparison('AVX2 alone', timings, 'Veil AVX2', ['SEAL AVX2', 'Lattigo']),
    machineLimit(workload, limits),
    table(
      ['Contender', 'what it is', "result's distance from Veil's"],
      checks.map(({ name, description, deviation }) => [name, description, deviation.toExponential(1)]),
    ),
    NOTES,
  ]
  console.log(report.join('\n'))
  const astray = checks.filter(({ deviation }) => !(deviation <= MAX_DEVIATION)).map(({ name }) => name)
  if (astray.length > 0) throw new Error(`These did not compute Veil's result: ${astray.join(', ')}.`)
}

await main().catch((error) => {
  console.error(messageOf(error))
  process.exit(1)
})
