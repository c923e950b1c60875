#!/usr/bin/env node
import { readFileSync } from 'node:fs'
import { Command, CommanderError } from 'commander'
import { ListingError, messageOf, VeilError } from '../common/errors.js'
import { packagePath } from '../common/paths.js'
import { BAD_USAGE, exitStatusOf } from './exit-status.js'
import { exitOnOutputError, note } from './terminal.js'

const COMMANDS = new Map<string, () => Promise<Command>>([
  ['compile', async () => (await import('./commands/compile.js')).compileCommand()],
  ['serve', async () => (await import('./commands/serve.js')).serveCommand()],
  ['predict', async () => (await import('./commands/predict.js')).predictCommand()],
  ['proxy', async () => (await import('./commands/proxy.js')).proxyCommand()],
  ['evaluate', async () => (await import('./commands/evaluate.js')).evaluateCommand()],
  ['migrate', async () => (await import('./commands/migrate.js')).migrateCommand()],
  ['models', async () => (await import('./commands/models.js')).modelsCommand()],
  ['keys', async () => (await import('./commands/keys.js')).keysCommand()],
  ['demo', async () => (await import('./commands/demo.js')).demoCommand()],
  ['download', async () => (await import('./commands/download.js')).downloadCommand()],
  ['playground', async () => (await import('./commands/playground.js')).playgroundCommand()],
  ['doctor', async () => (await import('./commands/doctor.js')).doctorCommand()],
])

const { version, description } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'))
const program = new Command('veil').description(description).version(version)
// Loading every command would delay the one that was named.
const named = COMMANDS.get(process.argv[2])
for (const load of named ? [named] : COMMANDS.values()) program.addCommand(await load())

/** Commander would exit with status 1 on bad usage. */
function throwOnBadUsage(command: Command): void {
  command.exitOverride().commands.forEach(throwOnBadUsage)
}
throwOnBadUsage(program)

process.stdout.on('error', exitOnOutputError)

try {
  await program.parseAsync()
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : BAD_USAGE
  } else {
    note(`veil: ${messageOf(error)}`)
    if (error instanceof ListingError) for (const item of error.items) note(`  ${item}`)
    if (error instanceof VeilError && error.code === 'NOT_FOUND')
      note('`veil models` lists what the server has, with versions and plans.')
    process.exitCode = exitStatusOf(error)
  }
}
