#!/usr/bin/env node
import { readFileSync } from 'node:fs'
import { Command, CommanderError } from 'commander'
import { messageOf } from '../common/errors.js'
import { packagePath } from '../common/paths.js'
import { compileCommand } from './commands/compile.js'
import { demoCommand } from './commands/demo.js'
import { doctorCommand } from './commands/doctor.js'
import { evaluateCommand } from './commands/evaluate.js'
import { keysCommand } from './commands/keys.js'
import { migrateCommand } from './commands/migrate.js'
import { modelsCommand } from './commands/models.js'
import { playgroundCommand } from './commands/playground.js'
import { predictCommand } from './commands/predict.js'
import { serveCommand } from './commands/serve.js'
import { BAD_USAGE, exitStatusOf } from './exit-status.js'
import { exitOnOutputError, note } from './terminal.js'

const { version, description } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'))
const program = new Command('veil').description(description).version(version)
for (const command of [
  compileCommand,
  serveCommand,
  predictCommand,
  evaluateCommand,
  migrateCommand,
  modelsCommand,
  keysCommand,
  demoCommand,
  playgroundCommand,
  doctorCommand,
]) {
  program.addCommand(command())
}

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
    process.exitCode = exitStatusOf(error)
  }
}
