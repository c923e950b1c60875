import { createRequire } from 'node:module'
import { homedir } from 'node:os'
import { dirname, join } from 'node:path'

// Found through package.json's `imports`, because this code ships under two package names.
const packageRoot = dirname(createRequire(import.meta.url).resolve('#package.json'))

/** The path of a file that ships with the package, wherever that is installed. */
export function packagePath(...segments: string[]): string {
  return join(packageRoot, ...segments)
}

/** A path in the user's cache folder, for files that can be made again. */
export function cachePath(...segments: string[]): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'veil', ...segments)
}
