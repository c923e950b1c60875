import { cp, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { spawnServer } from '../../cli/server-process.js'
import { sum } from '../../engine/math/vectors.js'
import { connect } from '../../sdk/index.js'

/** The bytes of keys that one new client holds once it has opened every model on `light`. */
export async function sharedKeyBytes(modelDirectories: readonly string[], folder: string): Promise<number> {
  const [models, data, keyDir] = ['models', 'data', 'keys'].map((name) => join(folder, name))
  await rm(folder, { recursive: true, force: true })
  for (const [index, directory] of modelDirectories.entries()) {
    await cp(directory, join(models, String(index)), { recursive: true })
  }
  const server = await spawnServer(['--models', models, '--data-dir', data], () => {})
  const client = await connect(server.address, { keyDir })
  try {
    for (const { name, version } of await client.models())
      await client.phoenix(name, { version, plan: 'light' })
    return sum((await client.listKeys()).map(({ bytes }) => bytes))
  } finally {
    await client.close()
    await server.stop()
  }
}
