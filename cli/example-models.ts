// The example models that ship with the package, as `veil demo` and `veil playground` use them.

import { homedir } from 'node:os'
import { join } from 'node:path'
import { Option } from 'commander'
import { packagePath } from '../common/paths.js'
import type { CspsModel, VeilClient } from '../sdk/index.js'
import { type ServerProcess, spawnServer } from './server-process.js'
import { note } from './terminal.js'

export const PHOENIX_MODEL = 'mnist-phoenix'
export const CSPS_MODELS = { unit: 'mnist-csps', phase: 'mnist-csps-phase' }

export function dataDirOption(): Option {
  return new Option('--data-dir <dir>', "the example server's folder").default(
    join(homedir(), '.veil', 'demo'),
  )
}

export function spawnExampleServer(dataDir: string, port = 0): Promise<ServerProcess> {
  note('Starting a server. Its first start compiles the native evaluator.')
  const models = packagePath('examples', 'models')
  return spawnServer(
    ['--models', models, '--listen', `127.0.0.1:${port}`, '--data-dir', dataDir, '--log-level', 'warn'],
    note,
  )
}

export function openExampleCsps(client: VeilClient, name: string, acceptLeak?: boolean): Promise<CspsModel> {
  return client.csps(name, { head: packagePath('examples', 'heads', `${name}.onnx`), acceptLeak })
}
