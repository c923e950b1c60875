// What the Dockerfile's steps make, started with the chart's user, variables, volumes and probes.

import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { expect, test, vi } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { saveModel } from '../../compiler/store/save.js'
import { scoresModel } from '../support/models.js'
import { startS3 } from '../support/s3.js'
import { atEnd, newClient, newFolder, runVeil } from '../support/server.js'
import { freePorts, toolPath } from '../support/tools.js'
import { buildImage, containerCommand } from './dockerfile.js'

const TOKEN = 'token-for-the-image-check'

function podOfChart(values) {
  const settings = Object.entries(values).flatMap(([name, value]) => ['--set', `${name}=${value}`])
  const chart = ['template', 'veil', packagePath('deploy/helm/veil'), '-s', 'templates/deployment.yaml']
  const input = execFileSync(toolPath('helm'), [...chart, ...settings])
  const toJson = ['patch', '--local', '-f', '-', '--type', 'merge', '-p', '{}', '-o', 'json']
  return JSON.parse(execFileSync(toolPath('kubectl'), toJson, { input })).spec.template.spec
}

/** With the modes that the kubelet gives them. */
function volumesOf(pod, container) {
  return container.volumeMounts.map((mount) => {
    const folder = newFolder()
    const { secret } = pod.volumes.find(({ name }) => name === mount.name)
    if (secret) writeFileSync(join(folder, 'tokens'), `app ${TOKEN}\n`)
    chmodSync(folder, secret ? 0o755 : 0o777)
    return { ...mount, folder }
  })
}

test('the image passes its probes, predicts under both schemes, and drains', async () => {
  const image = await buildImage()
  await saveModel(await scoresModel(), join(image.root, 'models'))
  execFileSync('chmod', ['-R', 'a+rX', join(image.root, 'models/scores')])
  const s3 = await startS3()
  const pod = podOfChart({
    'image.repository': 'veil',
    'keyStore.url': s3.url(),
    'keyStore.endpoint': s3.endpoint,
    'auth.tokensSecret': 'tokens',
  })
  const [container] = pod.containers
  expect(image.user).toBe(`${pod.securityContext.runAsUser}:${pod.securityContext.runAsGroup}`)
  expect([container.command, container.args], "the image's own are used").toEqual([undefined, undefined])

  const variables = container.env.map(({ name, value }) => [name, value ?? container.resources.requests.cpu])
  const env = { ...image.env, ...s3.env, ...Object.fromEntries(variables) }
  // Each of the pod's ports must be one that the image listens on, and moves to a free one on loopback.
  const ports = await freePorts(container.ports.length)
  const addresses = {}
  for (const { name, containerPort } of container.ports) {
    const variable = Object.keys(env).find((key) => env[key] === `0.0.0.0:${containerPort}`)
    expect(variable, `a listener on ${containerPort}`).toBeDefined()
    addresses[name] = env[variable] = `127.0.0.1:${ports.pop()}`
  }

  const [program, ...args] = containerCommand(image, volumesOf(pod, container))
  const sandbox = spawn(program, args, { env, stdio: ['ignore', 'inherit', 'pipe'] })
  const exited = once(sandbox, 'close')
  atEnd(() => sandbox.kill('SIGKILL'))
  const log = []
  createInterface(sandbox.stderr).on('line', (line) => log.push(line))
  const probe = async ({ httpGet: { port, path } }) =>
    (await fetch(`http://${addresses[port]}${path}`)).status
  const { startupProbe, livenessProbe, readinessProbe } = container
  const patience = {
    timeout: 1000 * startupProbe.periodSeconds * startupProbe.failureThreshold,
    interval: 200,
  }
  for (const each of [startupProbe, livenessProbe, readinessProbe]) {
    await vi.waitFor(async () => expect(await probe(each).catch(String), log.join('\n')).toBe(200), patience)
  }
  const { pid, evaluator } = JSON.parse(
    await vi.waitUntil(() => log.find((line) => line.includes('"listening"')), patience),
  )
  expect(evaluator.name).toBe('native')
  expect(readFileSync(`/proc/${pid}/status`, 'utf8')).toMatch(/^Uid:\s+1000\s[\s\S]*^CapEff:\s+0+$/m)

  const model = await (await newClient(addresses.grpc, { token: TOKEN })).phoenix('scores')
  expect((await model.predict(Float32Array.of(1, 0, 0, 0))).scores[0]).toBeCloseTo(1, 2)
  const digit = [
    'examples/digits/7.png',
    '--model',
    'mnist-csps-phase',
    '--head',
    'examples/heads/mnist-csps-phase.onnx',
  ]
  const { stdout } = await runVeil([
    'predict',
    ...digit,
    '--ensemble',
    '5',
    '--json',
    '--server',
    addresses.grpc,
    '--token',
    TOKEN,
  ])
  expect(JSON.parse(stdout).label).toBe('7')

  process.kill(pid, 'SIGTERM')
  await vi.waitFor(async () => expect(await probe(readinessProbe)).toBe(503), patience)
  expect(await probe(livenessProbe)).toBe(200)
  expect(await exited).toEqual([0, null])
  expect(log.filter((line) => !line.startsWith('{') || JSON.parse(line).level >= 50)).toEqual([])
})
