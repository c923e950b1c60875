import { availableParallelism, cpus, totalmem } from 'node:os'
import { Command } from 'commander'
import { VeilError } from '../../common/errors.js'
import type { EvaluatorName } from '../../engine/evaluators/select.js'
import { addClientFlags, type ClientFlags, withClient } from '../client.js'
import { FAILURE } from '../exit-status.js'
import { formatBytes, print, printTable } from '../terminal.js'

interface DoctorFlags extends ClientFlags {
  json?: boolean
}

interface Findings {
  node: string
  platform: string
  evaluator: EvaluatorName
  /** Why the evaluator is not `native`. */
  fallbackReason: string | null
  cpu: string
  cores: number
  /** The instruction sets that the native evaluator can use here, fastest first. */
  instructionSets: readonly string[]
  /** The machine's memory, or a container's limit if that is lower. */
  memoryBytes: number
  availableMemoryBytes: number
  server: string
  /** The served models' names. Null if the server did not list them, and then `serverError` says why. */
  models: string[] | null
  serverError: string | null
}

export function doctorCommand(): Command {
  const command = new Command('doctor')
    .description('check that this machine has the fast evaluator, and whether a server answers')
    .option('--json', 'print the findings as one JSON object')
  return addClientFlags(command).action(doctor)
}

async function doctor(flags: DoctorFlags, command: Command): Promise<void> {
  const server = await askServer(flags)
  const findings: Findings = { ...(await inspectMachine()), ...server }
  if (flags.json) print(JSON.stringify(findings))
  else printTable(rowsOf(findings))
  // A fresh install has no server yet, which is no fault.
  if (findings.serverError && command.getOptionValueSource('server') !== 'default') process.exitCode = FAILURE
}

async function inspectMachine(): Promise<Omit<Findings, 'server' | 'models' | 'serverError'>> {
  const { resolveEvaluator } = await import('../../engine/evaluators/select.js')
  const { loadAddon } = await import('../../engine/evaluators/native/addon.js')
  const { name, fallbackReason = null } = await resolveEvaluator('auto')
  return {
    node: process.versions.node,
    platform: `${process.platform}-${process.arch}`,
    evaluator: name,
    fallbackReason,
    cpu: cpus()[0]?.model ?? 'unknown',
    cores: availableParallelism(),
    instructionSets: name === 'native' ? (await loadAddon()).instructionSets : [],
    memoryBytes: Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY),
    availableMemoryBytes: process.availableMemory(),
  }
}

async function askServer(flags: ClientFlags): Promise<Pick<Findings, 'server' | 'models' | 'serverError'>> {
  const { server, retrySeconds = 0 } = flags
  let models: string[] = []
  try {
    await withClient({ ...flags, retrySeconds }, async (client) => {
      models = [...new Set((await client.models()).map(({ name }) => name))]
    })
    return { server, models, serverError: null }
  } catch (error) {
    if (!(error instanceof VeilError) || error.code === 'INVALID_ARGUMENT') throw error
    return { server, models: null, serverError: error.message }
  }
}

function rowsOf(findings: Findings): string[][] {
  const { evaluator, fallbackReason, instructionSets, server, models, serverError } = findings
  const features = instructionSets.join(', ') || 'unknown without the native evaluator'
  const [total, available] = [findings.memoryBytes, findings.availableMemoryBytes].map(formatBytes)
  return [
    ['node', `${findings.node} on ${findings.platform}`],
    ['evaluator', fallbackReason ? `${evaluator}. ${fallbackReason}` : `${evaluator}, ${instructionSets[0]}`],
    ['processor', `${findings.cpu}, ${findings.cores} cores`],
    ['CPU features', features],
    ['memory', `${available} available of ${total}`],
    ['server', models ? `${server} answers, with ${models.join(', ') || 'no models'}` : `${serverError}`],
  ]
}
