// A real S3 server, SeaweedFS, on loopback with its telemetry off. It ends with the test file.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { CreateBucketCommand, GetObjectCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3'
import { vi } from 'vitest'
import { atEnd, newFolder } from './server.js'
import { freePorts, lacksTool, toolPath } from './tools.js'

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true'

const BUCKET = 'veil'
const REGION = 'us-east-1'
const CREDENTIALS = { accessKeyId: 'test-access-key', secretAccessKey: 'test-secret-key' }
const PORT_FLAGS = ['s3', 'master', 'volume', 'filer'].flatMap((part) => [
  `${part}.port`,
  `${part}.port.grpc`,
])

/** Whether to skip the tests that need S3. */
export const lacksS3 = () => lacksTool('weed')

const STORAGE_FLAGS = ['-master.volumeSizeLimitMB=1024', '-volume.max=64', '-volume.minFreeSpace=0']

function weedArguments(folder, ports) {
  const { accessKeyId: accessKey, secretAccessKey: secretKey } = CREDENTIALS
  const identity = { name: 'test', credentials: [{ accessKey, secretKey }], actions: ['Admin'] }
  writeFileSync(join(folder, 's3.json'), JSON.stringify({ identities: [identity] }))
  return [
    `-logdir=${folder}`,
    'server',
    `-dir=${folder}`,
    '-ip=127.0.0.1',
    '-ip.bind=127.0.0.1',
    '-master.telemetry=false',
    '-master.peers=none',
    '-s3',
    '-s3.port.iceberg=0',
    `-s3.config=${join(folder, 's3.json')}`,
    `-s3.localSocket=${join(folder, 's3.sock')}`,
    `-filer.localSocket=${join(folder, 'filer.sock')}`,
    ...PORT_FLAGS.map((flag, index) => `-${flag}=${ports[index]}`),
  ]
}

/** Give a server `{ flags: s3.flags(), env: s3.env }`. Servers with the same prefix share their key sets. */
export async function startS3({
  launcher = [],
  storageFlags = STORAGE_FLAGS,
  env = { WEED_MASTER_VOLUME_GROWTH_COPY_1: '1' },
} = {}) {
  const folder = newFolder()
  const ports = await freePorts(PORT_FLAGS.length)
  const endpoint = `http://127.0.0.1:${ports[0]}`
  const config = { endpoint, region: REGION, credentials: CREDENTIALS, forcePathStyle: true }
  const client = new S3Client({ ...config, maxAttempts: 1 })
  const send = (command) => client.send(command, { abortSignal: AbortSignal.timeout(10_000) })
  const untilDone = (work) => vi.waitFor(work, { timeout: 90_000, interval: 250 })
  const probe = { Bucket: BUCKET, Key: 'probe' }
  let weed
  let closed

  async function start() {
    const [program, ...args] = [
      ...launcher,
      toolPath('weed'),
      ...weedArguments(folder, ports),
      ...storageFlags,
    ]
    weed = spawn(program, args, { cwd: folder, env, stdio: 'ignore' })
    await once(weed, 'spawn')
    closed = once(weed, 'close')
    await untilDone(() =>
      send(new CreateBucketCommand({ Bucket: BUCKET })).catch((error) => {
        if (!error.name.startsWith('BucketAlready')) throw error
      }),
    )
    // The port answers before the volumes do.
    await untilDone(async () => {
      await send(new PutObjectCommand({ ...probe, Body: new Uint8Array(4096) }))
      await (await send(new GetObjectCommand(probe))).Body.transformToByteArray()
    })
  }

  async function stop() {
    weed.kill('SIGKILL')
    await closed
    // Deletes SeaweedFS's socket files, which no flag moves out of /tmp.
    for (const [index, flag] of PORT_FLAGS.entries()) {
      rmSync(`/tmp/seaweedfs-${flag.split('.')[0]}-grpc-${ports[index]}.sock`, { force: true })
    }
  }

  atEnd(() => stop().then(() => client.destroy()))
  await start()
  const url = (prefix = 'keys') => `s3://${BUCKET}/${prefix}`
  return {
    endpoint,
    /** SeaweedFS's own interface, beneath S3. */
    filer: `http://127.0.0.1:${ports[PORT_FLAGS.indexOf('filer.port')]}`,
    /** For an S3 client in this process. */
    config,
    url,
    flags: (prefix?) => ['--key-store', url(prefix), '--s3-endpoint', endpoint],
    env: {
      AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
      AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
      AWS_REGION: REGION,
      // Nothing of the developer's own account is read or asked for.
      AWS_PROFILE: undefined,
      AWS_SESSION_TOKEN: undefined,
      AWS_CONFIG_FILE: join(folder, 'none'),
      AWS_SHARED_CREDENTIALS_FILE: join(folder, 'none'),
      AWS_EC2_METADATA_DISABLED: 'true',
    },
    /** `start` brings it back, with the same port and data. */
    stop,
    start,
    /** SIGSTOP makes it hang, and SIGCONT go on. */
    signal: (name) => weed.kill(name),
  }
}
