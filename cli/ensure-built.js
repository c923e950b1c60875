// Builds the package if it has sources and no dist/, as one from a git URL does. npm runs this as `prepare`, but not
// under --ignore-scripts, so `veil` runs it too. It is plain JavaScript because nothing is compiled yet.

import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const root = fileURLToPath(new URL('..', import.meta.url))
const dist = join(root, 'dist')

/** dist/ appears by one rename, so an interrupted build is simply done again. */
function build() {
  mkdirSync(join(root, 'build'), { recursive: true })
  const draft = mkdtempSync(join(root, 'build', 'compiling-'))
  const output = join(draft, 'dist')
  // Checking types would need the development dependencies.
  const flags = ['--noCheck', '--outDir', output, '--tsBuildInfoFile', join(draft, 'info')]
  const options = { cwd: root, stdio: ['ignore', 2, 2] }
  try {
    // npm gives the flags to the script's last command, which is tsc.
    execFileSync('npm', ['run', '--silent', 'transpile', '--', ...flags], options)
    execFileSync(process.execPath, [join(output, 'sdk/bundler/main.js')], options)
    renameSync(output, dist)
  } finally {
    rmSync(draft, { recursive: true })
  }
}

if (!existsSync(dist)) {
  console.error('Compiling Veil from its sources, once.')
  try {
    build()
  } catch (error) {
    // Another process may have finished first.
    if (!existsSync(dist)) {
      console.error(`veil: ${root} cannot be compiled: ${error.message}`)
      process.exit(1)
    }
  }
}
