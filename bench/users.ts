// One process with many users, each with its own client and keys: what a further idle one costs.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { spawnServer } from '../cli/server-process.js'
import { formatBytes, note, print } from '../cli/terminal.js'
import { packagePath } from '../common/paths.js'
import { connect, type VeilClient } from '../sdk/index.js'
import { collectGarbage } from './csps/memory.js'
import { table } from './report.js'

/** The numbers of users to measure at. The first fills the shared thread. */
const STEPS = [5, 20]
/** Longer than an idle encryption thread lasts. */
const IDLE_MS = 11_000

const folder = await mkdtemp(join(tmpdir(), 'veil-bench-'))
const server = await spawnServer(
  ['--models', packagePath('examples/models'), '--data-dir', folder, '--log-level', 'warn'],
  note,
)
const clients: VeilClient[] = []

async function addUser(): Promise<void> {
  const client = await connect(server.address, { keyDir: join(folder, `user-${clients.length}`) })
  clients.push(client)
  await (await client.phoenix('mnist-phoenix')).certify(new Float32Array(784))
}

try {
  const samples = []
  for (const users of STEPS) {
    while (clients.length < users) await addUser()
    await sleep(IDLE_MS)
    collectGarbage()
    const { workers } = process.report.getReport() as { workers: unknown[] }
    samples.push({ users, bytes: process.memoryUsage.rss(), threads: workers.length })
  }
  const rows = samples.map(({ users, bytes, threads }) => [`${users}`, formatBytes(bytes), `${threads}`])
  process.stdout.write(table(['idle users', 'resident', 'threads'], rows))
  const [few, many] = samples
  print(`Each further user: ${((many.bytes - few.bytes) / (many.users - few.users) / 1e6).toFixed(1)} MB`)
} finally {
  await Promise.all(clients.map((client) => client.close()))
  await server.stop()
  await rm(folder, { recursive: true })
}
