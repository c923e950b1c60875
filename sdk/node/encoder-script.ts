import { packagePath } from '../../common/paths.js'
import type { Script } from '../threads/worker.js'

export async function encoderScript(): Promise<Script> {
  return { path: packagePath('dist/sdk/encoder/entry.js') }
}
