// Real `veil` processes on loopback, with folders that are deleted when the test file ends.

import { execFile } from 'node:child_process'
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, vi } from 'vitest'
import { spawnServer } from '../../cli/server-process.js'
import { packagePath } from '../../common/paths.js'
import { saveModel } from '../../compiler/store/save.js'
import { connect } from '../../sdk/index.js'

/** With TEST_TRANSPORT=websocket, a server's `address` is its port for browsers, so that any test can run over that. */
export const isOverWeb = process.env.TEST_TRANSPORT === 'websocket'

const cleanups = []
afterAll(async () => {
  for (const cleanup of cleanups.reverse()) await cleanup()
})

export function atEnd(cleanup) {
  cleanups.push(cleanup)
}

export function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'veil-test-'))
  atEnd(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

/** Every file under a folder. */
export function filesIn(folder) {
  return readdirSync(folder, { recursive: true })
    .filter((name) => statSync(join(folder, name)).isFile())
    .map((name) => join(folder, name))
}

export async function modelsFolder(...models) {
  const folder = newFolder()
  for (const model of models) await saveModel(model, folder)
  return folder
}

/** The flags for a server whose callers have these names, each with its name as its token. */
export function tokensFor(...callers) {
  const file = join(newFolder(), 'tokens')
  writeFileSync(file, callers.map((caller) => `${caller} ${caller}\n`).join(''))
  return ['--tokens-file', file]
}

/** The flags for a server that pages of these origins can reach, at its `webUrl`. */
export function webFor(...origins) {
  return ['--web-listen', '127.0.0.1:0', ...origins.flatMap((origin) => ['--web-origin', origin])]
}

export function eventually(check) {
  return vi.waitUntil(check, { timeout: 60_000, interval: 10 })
}

export async function startServer(
  models,
  { dataDir = newFolder(), flags = [], env = {}, spawn = spawnServer } = {},
) {
  const log = []
  const server = await spawn(
    [
      '--models',
      models,
      '--data-dir',
      dataDir,
      '--log-level',
      'debug',
      ...(isOverWeb ? webFor() : []),
      ...flags,
    ],
    (line) => log.push(line.startsWith('{') ? JSON.parse(line) : { msg: line }),
    // One worker unless a test asks for more, however many cores the machine has.
    { ...process.env, VEIL_WORKERS: '1', ...env },
  )
  atEnd(() => server.stop('SIGKILL'))
  const { tls } = await eventually(() => log.find(({ msg }) => msg === 'listening'))
  const webUrl = server.webAddress && `${tls ? 'wss' : 'ws'}://${server.webAddress}`
  return {
    ...server,
    address: isOverWeb ? webUrl : server.address,
    grpcAddress: server.address,
    webUrl,
    dataDir,
    log,
    workerPid: () => log.findLast(({ msg }) => msg === 'worker started').workerPid,
    /** The value of a metric without labels, for a server with `--metrics-listen`. */
    async metric(name) {
      const { metricsAddress } = log.find(({ msg }) => msg === 'listening')
      const text = await (await fetch(`http://${metricsAddress}/metrics`)).text()
      return Number(new RegExp(`^${name} (.*)$`, 'm').exec(text)[1])
    },
    /** Kills the server, and starts another on the same address and data. */
    async restart(nextModels = models) {
      await server.stop('SIGKILL')
      const ports = [
        '--listen',
        server.address,
        ...(server.webAddress ? ['--web-listen', server.webAddress] : []),
      ]
      return startServer(nextModels, { dataDir, flags: [...flags, ...ports], env })
    },
  }
}

export async function newClient(address, options = {}) {
  const client = await connect(address, { keyDir: newFolder(), ...options })
  atEnd(() => client.close())
  return client
}

export function runNode(args, env = {}) {
  return new Promise((resolve) => {
    execFile(
      process.execPath,
      args,
      { env: { ...process.env, ...env }, cwd: packagePath() },
      (error, stdout, stderr) => resolve({ status: error ? error.code : 0, stdout, stderr }),
    )
  })
}

export function runVeil(args, env = {}) {
  return runNode([packagePath('dist/cli/main.js'), ...args], env)
}
