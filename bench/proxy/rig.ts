// A real server and proxy on loopback, with the MNIST example and the loans example compiled for scores.

import { execFile } from 'node:child_process'
import { cp, mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { parse } from 'csv-parse/sync'
import { spawnListener, spawnServer } from '../../cli/server-process.js'
import { note } from '../../cli/terminal.js'
import { packagePath } from '../../common/paths.js'
import type { ProxyAddresses } from '../../proxy/server.js'
import type { Scores } from '../../sdk/index.js'

export const TRAIN = packagePath('examples/tables/train.csv')
export const NUMBERS = ['age', 'income', 'debt']
export const TEXTS = ['job', 'sex']

export const applicants: Record<string, string>[] = parse(await readFile(TRAIN), { columns: true })

function veil(...args: string[]): Promise<{ stdout: string }> {
  return promisify(execFile)(process.execPath, [packagePath('dist/cli/main.js'), ...args], {
    maxBuffer: 2 ** 28,
  })
}

export async function startRig() {
  const folder = await mkdtemp(join(tmpdir(), 'veil-bench-'))
  const models = join(folder, 'models')
  await cp(packagePath('examples/models/mnist-phoenix'), join(models, 'mnist-phoenix'), { recursive: true })
  const loans = packagePath('examples/tables/loans.onnx')
  await veil(
    'compile',
    loans,
    '--name',
    'loans',
    '--calibration',
    TRAIN,
    '--out',
    models,
    '--reveal',
    'scores',
  )

  const flags = ['--models', models, '--data-dir', join(folder, 'data'), '--log-level', 'error']
  let server = await spawnServer(flags, note)
  const { address } = server
  const keyDir = join(folder, 'keys')
  const ports = ['--http-listen', '127.0.0.1:0', '--grpc-listen', '127.0.0.1:0']
  const proxy = await spawnListener<Required<ProxyAddresses>>(
    ['proxy', '--server', address, '--key-dir', keyDir, '--log-level', 'warn', ...ports],
    note,
  )
  return {
    folder,
    address,
    keyDir,
    proxy,
    /** Runs `veil predict` on a table of applicants. */
    async predict(file: string): Promise<Scores[]> {
      const { stdout } = await veil(
        'predict',
        file,
        '--model',
        'loans',
        '--json',
        '--server',
        address,
        '--key-dir',
        keyDir,
      )
      return stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line))
    },
    async killAndRestartServer(): Promise<void> {
      await server.stop('SIGKILL')
      server = await spawnServer([...flags, '--listen', address], note)
    },
    async close(): Promise<void> {
      await proxy.stop()
      await server.stop()
      await rm(folder, { recursive: true })
    },
  }
}
