import { packagePath } from '../../common/paths.js'
import type { Script } from '../threads/worker.js'

export async function cryptoScript(): Promise<Script> {
  return { path: packagePath('dist/linked/thread.js') }
}
