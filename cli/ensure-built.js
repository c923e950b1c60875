// Builds the package if it has sources and no dist/, as one from a git URL does. npm runs this as `prepare`, but not
// under --ignore-scripts, so `veil` runs it too. It is plain JavaScript because nothing is compiled yet.

import { execFileSync } from 'node:child_process'
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

/** The development dependencies that a build needs. An installed package lacks them, since they are most of its weight. */
const BUILD_TOOLS = ['assemblyscript', 'node-seal', 'onnxruntime-web', 'protobufjs-cli', 'typescript']

const root = fileURLToPath(new URL('..', import.meta.url))
const dist = join(root, 'dist')

function npm(folder, ...args) {
  // Under `npm install --global` these would reach the inner npm too.
  const { npm_config_global, npm_config_prefix, npm_config_dry_run, ...env } = process.env
  execFileSync('npm', args, { cwd: folder, env, stdio: ['ignore', 2, 2] })
}

/** Copies the package into the draft, with the tools beside it. Its other dependencies are found further up. */
function addSourcesAndTools(draft) {
  const { devDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
  const dependencies = Object.fromEntries(BUILD_TOOLS.map((name) => [name, devDependencies[name]]))
  writeFileSync(join(draft, 'package.json'), JSON.stringify({ dependencies }))
  npm(draft, 'install', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund', '--loglevel=error')
  for (const name of readdirSync(root).filter((each) => !/^(\.|build$|node_modules$)/.test(each)))
    cpSync(join(root, name), join(draft, name), { recursive: true })
}

/** dist/ appears by one rename, so an interrupted build is simply done again. */
function build() {
  mkdirSync(join(root, 'build'), { recursive: true })
  const draft = mkdtempSync(join(root, 'build', 'compiling-'))
  const output = join(draft, 'dist')
  const hasTools = BUILD_TOOLS.every((name) => existsSync(join(root, 'node_modules', name)))
  // Checking types would need the other development dependencies.
  const flags = ['--noCheck', '--outDir', output, '--tsBuildInfoFile', join(draft, 'info')]
  try {
    if (!hasTools) addSourcesAndTools(draft)
    // npm gives the flags to the script's last command, which is tsc.
    npm(hasTools ? root : draft, 'run', '--silent', 'transpile', '--', ...flags)
    execFileSync(process.execPath, [join(output, 'sdk/bundler/main.js')], { stdio: ['ignore', 2, 2] })
    renameSync(output, dist)
  } finally {
    rmSync(draft, { recursive: true })
  }
}

if (!existsSync(dist)) {
  console.error('Compiling Veil from its sources, once. npm may first download the compilers.')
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
