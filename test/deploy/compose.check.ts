// SeaweedFS with the storage flags that Compose gives it, on a small disk.

import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3'
import { pino } from 'pino'
import { expect, test, vi } from 'vitest'
import { sha256 } from '../../common/key-sets.js'
import { packagePath } from '../../common/paths.js'
import { Bucket } from '../../services/key-exchange/bucket.js'
import { startS3 } from '../support/s3.js'
import { newFolder } from '../support/server.js'
import { toolPath } from '../support/tools.js'

const DISK_BYTES = 6 * 2 ** 30
/** What the image's entry point puts before the command's own flags. */
const IMAGE_FLAGS = ['-volume.max=0', '-master.volumePreallocate', '-master.volumeSizeLimitMB=1024']

function composeServices() {
  const args = ['-f', packagePath('deploy/compose/compose.yaml'), 'config', '--format', 'json']
  const env = { ...process.env, VEIL_TOKEN: 'token', S3_SECRET: 'secret' }
  return JSON.parse(execFileSync(toolPath('docker-compose'), args, { env })).services
}

test("a bucket takes its first keys after SeaweedFS's own log, with 6 GiB free", async () => {
  const disk = newFolder()
  const ownFlags = composeServices().s3.command.filter((flag) => /^-(master|volume)\./.test(flag))
  const s3 = await startS3({
    launcher: [
      toolPath('bwrap'),
      ...`--die-with-parent --dev-bind / / --size ${DISK_BYTES} --tmpfs`.split(' '),
      disk,
    ],
    storageFlags: [`-dir=${disk}`, ...IMAGE_FLAGS, ...ownFlags],
    env: {},
  })
  const part = randomBytes(2 ** 23)
  // Its log, which it first writes after a minute, takes volumes outside every bucket, as this file does.
  await fetch(`${s3.filer}/outside`, { method: 'PUT', body: part })
  const client = new S3Client(s3.config)
  await client.send(new CreateBucketCommand({ Bucket: 'unused' }))
  client.destroy()

  const bucket = await Bucket.open('s3://unused', s3.config, pino({ level: 'silent' }))
  await vi.waitFor(() => bucket.put('part', part), { timeout: 45_000, interval: 1000 })
  expect(sha256((await bucket.get('part')).bytes)).toBe(sha256(part))
  bucket.close()
})
