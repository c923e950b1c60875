import { createRequire } from 'node:module'
import { homedir } from 'node:os'
import { dirname, join } from 'node:path'

// An entry of package.json's `imports`, because this code ships under two package names.
const packageRoot = dirname(createRequire(import.meta.url).resolve('#package.json'))

/** A file that ships with the package, wherever it is installed and whether or not the caller is compiled. */
export function packagePath(...segments: string[]): string {
  return join(packageRoot, ...segments)
}

/** For what can be made again. */
export function cachePath(...segments: string[]): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'veil', ...segments)
}
