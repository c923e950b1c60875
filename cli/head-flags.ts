// The flags that `predict` and `evaluate` take for a CSPS model.

import { type Command, Option } from 'commander'
import { MAX_ENSEMBLE } from '../common/csps/frames.js'
import { VeilError } from '../common/errors.js'
import type { ModelDescription } from '../common/models/description.js'
import { integerFrom } from './flag-values.js'

export interface HeadFlags {
  readonly head?: string
  readonly ensemble?: number
}

export function addHeadFlags(command: Command): Command {
  return command
    .option('--head <file>', "a CSPS model's head, which stays on this machine")
    .addOption(ensembleOption())
}

export function ensembleOption(): Option {
  return new Option('--ensemble <k>', 'average a CSPS prediction over k secrets (default: 1)').argParser(
    integerFrom(1, MAX_ENSEMBLE),
  )
}

/** The flag for commands that send inputs to a server, which `evaluate` does not. */
export function acceptLeakOption(): Option {
  return new Option(
    '--accept-leak',
    'allow a CSPS head with the unit binding, whose inputs the server can read',
  )
}

/** For a command that was given no head: throws if the model needs one, or if `--ensemble` was given. */
export function refuseMissingHead({ name, scheme }: ModelDescription, { ensemble }: HeadFlags): void {
  if (scheme === 'csps')
    throw new VeilError('INVALID_ARGUMENT', `${name} is a CSPS model; give its head with --head.`)
  if (ensemble)
    throw new VeilError('INVALID_ARGUMENT', `${name} is a Phoenix model, and --ensemble is for CSPS.`)
}
