// Real Envoy on deploy/compose/envoy.yaml, with only its addresses changed.

import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'
import { packagePath } from '../../../common/paths.js'
import { startProxy } from './proxy.js'

const REPLICAS = /^ *- endpoint:\n.*\n.*address: veil,.*\n/m

function withAddress(text, address) {
  const [host, port] = address.split(':')
  return text.replace(/address: [\w.]+, port_value: 50051/, `address: ${host}, port_value: ${port}`)
}

export async function startEnvoy(replicaAddresses) {
  const shipped = readFileSync(packagePath('deploy/compose/envoy.yaml'), 'utf8')
  expect(shipped).toMatch(REPLICAS)
  const envoy = await startProxy('envoy', (folder, address) => [
    '--config-yaml',
    withAddress(shipped, address).replace(REPLICAS, (endpoint) =>
      replicaAddresses.map((replica) => withAddress(endpoint, replica)).join(''),
    ),
    ...['--disable-hot-restart', '--concurrency', '1', '--file-flush-interval-msec', '20'],
    ...['--log-level', 'warn', '--log-path', join(folder, 'errors.log')],
  ])
  expect(readFileSync(join(envoy.folder, 'errors.log'), 'utf8'), "Envoy's warnings").toBe('')
  return envoy
}
