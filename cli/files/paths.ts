// Checks on the paths that a command was given, made before any slow work.

import { fstatSync } from 'node:fs'
import { access, realpath, stat } from 'node:fs/promises'
import { sep } from 'node:path'
import { getSystemErrorMap } from 'node:util'
import { messageOf, refusal } from '../../common/errors.js'
import { unlessMissing } from '../../common/files.js'
import { STANDARD_INPUT } from './bytes.js'

/** The system's words for a failure, without Node's code, call and path. */
export function reasonOf(cause: unknown): string {
  const { errno = 0, syscall } = cause as NodeJS.ErrnoException
  return (syscall && getSystemErrorMap().get(errno)?.[1]) ?? messageOf(cause)
}

/** An error message for each path that cannot be reached. */
export async function faultsOfPaths(paths: readonly string[]): Promise<string[]> {
  const faults: string[] = []
  for (const path of paths.filter((each) => each !== STANDARD_INPUT))
    await access(path).catch((cause) => faults.push(`${path}: It cannot be read: ${reasonOf(cause)}.`))
  return faults
}

export async function assertPathsExist(paths: readonly string[]): Promise<void> {
  const [fault] = await faultsOfPaths(paths)
  if (fault) throw refusal(fault)
}

/** Whether `path` is one of these files, under any name or as standard input. */
export async function isAmong(path: string, others: readonly string[]): Promise<boolean> {
  const statOf = (each: string) => stat(each, { bigint: true }).catch(() => undefined)
  const own = await statOf(path)
  if (!own?.isFile()) return false
  for (const each of others) {
    const other = each === STANDARD_INPUT ? fstatSync(0, { bigint: true }) : await statOf(each)
    if (other?.ino === own.ino && other.dev === own.dev) return true
  }
  return false
}

/**
 * Throws if the file that `flag` would write is one of the run's inputs, or in one of their folders. `file` must be a
 * real path.
 */
export async function assertNotRead(file: string, sources: readonly string[], flag: string): Promise<void> {
  if (await isAmong(file, sources)) throw refusal(`${file} is also an input. Give ${flag} another file.`)
  for (const source of sources) {
    const folder = await unlessMissing(realpath(source))
    if (folder && file.startsWith(folder + sep))
      throw refusal(
        `${file} would be read as an input, since it is in ${source}. Give ${flag} another folder.`,
      )
  }
}
