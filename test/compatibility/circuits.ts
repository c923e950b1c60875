// The samples that between them take every branch of the circuit.

import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { packagePath } from '../../common/paths.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { compileNetwork } from '../support/networks.js'

export const SAMPLES = packagePath('test/compatibility/samples')
export const ANSWERS_FILE = 'answers.json'

export function circuitsOf(release) {
  const folder = join(SAMPLES, release, 'circuits')
  return readdirSync(folder).map((name) => ({ name, folder: join(folder, name) }))
}

/** Each is an `input` with its `answer`. */
export function casesIn(folder) {
  return JSON.parse(readFileSync(join(folder, ANSWERS_FILE), 'utf8'))
}

/** The same network and certificate through today's compiler, so its cases still hold. */
export async function recompile(folder, options) {
  const { original, description } = await loadCompiledModel(folder)
  return (await compileNetwork(original, description.certificate, options)).model
}
