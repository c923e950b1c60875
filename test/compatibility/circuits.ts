// The samples that between them take every branch of the circuit.

import { cpSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { packagePath } from '../../common/paths.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { migrateModel } from '../../compiler/store/migrate.js'
import { compileNetwork } from '../support/networks.js'
import { newFolder } from '../support/server.js'

export const SAMPLES = packagePath('test/compatibility/samples')
export const ANSWERS_FILE = 'answers.json'

/** Planned for ring degree 2¹⁷, which nothing runs now. */
export const WITHDRAWN = 'cheon-three-classes'

export function circuitsOf(release) {
  const folder = join(SAMPLES, release, 'circuits')
  return readdirSync(folder)
    .filter((name) => name !== WITHDRAWN)
    .map((name) => ({ name, folder: join(folder, name) }))
}

/** A sample's model. One of format 1 is migrated, in a copy. */
export async function openSample(folder) {
  const copy = join(newFolder(), 'model')
  cpSync(folder, copy, { recursive: true })
  await migrateModel(copy)
  return loadCompiledModel(copy)
}

/** Each is an `input` with its `answer`. */
export function casesIn(folder) {
  return JSON.parse(readFileSync(join(folder, ANSWERS_FILE), 'utf8'))
}

/** The same network and certificate through today's compiler, so its cases still hold. */
export async function recompile(folder, options) {
  const { original, description } = await openSample(folder)
  return (await compileNetwork(original, description.certificate, options)).model
}
