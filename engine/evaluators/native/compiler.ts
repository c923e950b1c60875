// Builds the add-on by calling the C++ compiler directly, so that neither an install script nor a download is needed.

import { execFile } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, readdir, readFile, rename, rm } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { availableParallelism } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { messageOf, VeilError } from '../../../common/errors.js'
import { cachePath, packagePath } from '../../../common/paths.js'

export const SOURCE_FOLDER = packagePath('engine', 'evaluators', 'native', 'src')
export const COMPILE_FLAGS = ['-std=c++20', '-O2', '-fPIC', '-pthread', '-fvisibility=hidden']
const WARNING_FLAGS = ['-Wall', '-Wextra', '-Wshadow', '-Wconversion', '-Werror']
/** Node-API's symbols are left for the process to supply. */
const LINK_FLAGS = [
  '-shared',
  '-pthread',
  ...(process.platform === 'darwin' ? ['-undefined', 'dynamic_lookup'] : []),
]

/**
 * The path of the add-on for this platform and these sources. If none of the folders has it, it is built in the
 * first that can be written. Several processes may do that at once.
 */
export async function findOrBuildAddon(
  folders: readonly string[] = [packagePath('build'), cachePath()],
): Promise<string> {
  const sources = (await readdir(SOURCE_FOLDER, { recursive: true })).filter((file) =>
    /\.(cpp|h)$/.test(file),
  )
  const name = `veil-${process.platform}-${process.arch}-${await digestOf(sources.sort())}.node`
  const built = folders.map((folder) => join(folder, name)).find(existsSync)
  if (built) return built

  const { folder, workspace } = await makeWorkspace(folders)
  try {
    const units = sources.filter((file) => file.endsWith('.cpp'))
    const objects = await compileAll(units, workspace)
    await runCompiler([...LINK_FLAGS, ...objects, '-o', join(workspace, name)])
    await rename(join(workspace, name), join(folder, name))
    return join(folder, name)
  } finally {
    await rm(workspace, { recursive: true, force: true })
  }
}

async function digestOf(sources: readonly string[]): Promise<string> {
  const hash = createHash('sha256').update(JSON.stringify([COMPILE_FLAGS, LINK_FLAGS, sources]))
  for (const file of sources) hash.update(await readFile(join(SOURCE_FOLDER, file)))
  return hash.digest('hex').slice(0, 16)
}

/**
 * Makes a private folder in the first of `folders` that can be written, so that one rename puts the add-on in place.
 */
async function makeWorkspace(folders: readonly string[]): Promise<{ folder: string; workspace: string }> {
  const reasons: string[] = []
  for (const folder of folders) {
    try {
      await mkdir(folder, { recursive: true })
      return { folder, workspace: await mkdtemp(join(folder, 'compiling-')) }
    } catch (error) {
      reasons.push(messageOf(error))
    }
  }
  throw unbuildable(`no folder for it can be written (${reasons.join('; ')})`)
}

async function compileAll(units: readonly string[], workspace: string): Promise<string[]> {
  const headers: string = createRequire(import.meta.url)('node-api-headers').include_dir
  // Warnings are errors only in tests: a user's newer compiler must not lose them the add-on over a new warning.
  const strict = process.env.CI || process.env.VITEST
  const flags = [...COMPILE_FLAGS, ...(strict ? WARNING_FLAGS : []), '-isystem', headers]
  const objects = units.map((_, index) => join(workspace, `${index}.o`))
  const queue = units.entries()
  const compileRest = async (): Promise<void> => {
    for (const [index, unit] of queue) {
      await runCompiler([...flags, '-c', join(SOURCE_FOLDER, unit), '-o', objects[index]])
    }
  }
  // Every compiler must have ended before the workspace is removed.
  for (const outcome of await Promise.allSettled(
    Array.from({ length: availableParallelism() }, compileRest),
  )) {
    if (outcome.status === 'rejected') throw outcome.reason
  }
  return objects
}

/** Runs the C++ compiler that `CXX` names, which may hold arguments after the program's name. */
export async function runCompiler(args: readonly string[]): Promise<void> {
  const [program, ...leading] = (process.env.CXX || 'c++').trim().split(/\s+/)
  try {
    await promisify(execFile)(program, [...leading, ...args])
  } catch (cause) {
    const { code, stderr = '' } = cause as { code?: string | number; stderr?: string }
    if (code === 'ENOENT')
      throw unbuildable(`there is no C++ compiler named ${program} (install one, or set CXX)`)
    const firstError = stderr.split('\n').find((line) => /\berror\b/.test(line))
    throw unbuildable(`${program} failed (${firstError ?? `status ${code}`})`, cause)
  }
}

function unbuildable(reason: string, cause?: unknown): VeilError {
  return new VeilError('FAILED_PRECONDITION', `The native evaluator cannot be built: ${reason}.`, { cause })
}
