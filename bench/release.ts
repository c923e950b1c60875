// Release 0.1, built from git history, for the checks and benchmarks that set today's code beside it.

import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { packagePath } from '../common/paths.js'

const RELEASED_COMMIT = 'c00a5498fe673e447f6d340adb8b9840f1bce8c4'

/** The modules that both trees have under `dist/`. Today's types are a superset of the release's. */
interface SharedModules {
  'sdk/index.js': typeof import('../sdk/index.js')
  'cli/server-process.js': typeof import('../cli/server-process.js')
}

/** Gives the release's folder. It appears by one rename, so an interrupted build is done again. */
export function buildRelease(): string {
  const root = packagePath('build', 'releases', RELEASED_COMMIT.slice(0, 7))
  if (existsSync(root)) return root
  mkdirSync(dirname(root), { recursive: true })
  const draft = mkdtempSync(`${root}-draft-`)
  const run = (program: string, ...args: string[]): void => {
    execFileSync(program, args, { cwd: draft, stdio: ['ignore', 2, 2] })
  }
  try {
    const archive = join(draft, 'source.tar')
    run('git', '-C', packagePath(), 'archive', '--output', archive, RELEASED_COMMIT)
    run('tar', '-xf', archive)
    rmSync(archive)
    run('npm', 'ci', '--ignore-scripts', '--include=dev', '--prefer-offline', '--no-audit', '--no-fund')
    run('npm', 'run', '--silent', 'build')
    run(process.execPath, 'dist/engine/evaluators/native/build.js')
    renameSync(draft, root)
    return root
  } finally {
    rmSync(draft, { recursive: true, force: true })
  }
}

/** A module of the Veil in `root`. It is required, since a test runner would rewrite an import. */
export function moduleOf<Path extends keyof SharedModules>(root: string, path: Path): SharedModules[Path] {
  return createRequire(import.meta.url)(join(root, 'dist', path))
}
