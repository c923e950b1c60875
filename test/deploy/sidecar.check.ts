// The proxy with the sidecar's arguments, variables and probe, where it can write only to its volume.

import { execFile, execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { startTestServer } from '../../testing/index.js'
import { tensor } from '../support/inference.js'
import { atEnd, eventually, filesIn, newFolder } from '../support/server.js'
import { freePorts, toolPath } from '../support/tools.js'

const TOKEN = 'token-for-the-sidecar-check'

test('the sidecar passes its probe, predicts, keeps its keys in its volume, and stops', async () => {
  const toJson = [
    'patch',
    '--local',
    '-f',
    packagePath('deploy/sidecar/app.yaml'),
    '--type',
    'merge',
    '-p',
    '{}',
    '-o',
    'json',
  ]
  const [container] = JSON.parse(execFileSync(toolPath('kubectl'), toJson)).spec.template.spec.initContainers
  const server = await startTestServer({ tokens: [TOKEN] })
  atEnd(() => server.close())
  server.model('mnist-phoenix').answer('7')

  // The volume moves to a new folder, and the default port to a free one.
  const [volume, [port]] = [newFolder(), await freePorts(1)]
  const [{ mountPath }] = container.volumeMounts
  const moved = (text) => text.replace(mountPath, volume).replace(':8000', `:${port}`)
  const env = Object.fromEntries(container.env.map(({ name, value }) => [name, value ? moved(value) : TOKEN]))
  expect(env).toHaveProperty('VEIL_SERVER')
  const [probe, ...probeArgs] = container.startupProbe.exec.command.map(moved)
  await expect(promisify(execFile)(probe, probeArgs)).rejects.toMatchObject({ code: 1 })

  const sandbox = spawn(
    toolPath('bwrap'),
    [
      ...'--die-with-parent --ro-bind / / --dev /dev --cap-drop ALL'.split(' '),
      ...['--bind', volume, volume, process.execPath, packagePath('dist/cli/main.js')],
      ...[...container.args, '--http-listen', moved('127.0.0.1:8000')],
    ],
    { env: { ...env, VEIL_SERVER: server.address }, stdio: ['ignore', 'inherit', 'pipe'] },
  )
  const exited = once(sandbox, 'close')
  atEnd(() => sandbox.kill('SIGKILL'))
  const log = []
  createInterface(sandbox.stderr).on('line', (line) => log.push(line))
  const { pid } = JSON.parse(await eventually(() => log[0]))
  await promisify(execFile)(probe, probeArgs)

  const inputs = [tensor('input', 'FP32', new Array(784).fill(0), [1, 784])]
  const response = await fetch(moved('http://localhost:8000/v2/models/mnist-phoenix/infer'), {
    method: 'POST',
    body: JSON.stringify({ inputs, outputs: [{ name: 'label' }] }),
  })
  expect(await response.json()).toMatchObject({ outputs: [{ data: ['7'] }] })
  expect(filesIn(volume)).not.toEqual([])

  process.kill(pid, 'SIGTERM')
  expect(await exited).toEqual([0, null])
})
