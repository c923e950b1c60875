// The released `veil` command, which compiles the models that `npm run bench -- --release` takes.

import { spawnSync } from 'node:child_process'
import { join } from 'node:path'
import { buildRelease } from './release.js'

const command = [join(buildRelease(), 'cli', 'veil.js'), ...process.argv.slice(2)]
process.exitCode = spawnSync(process.execPath, command, { stdio: 'inherit' }).status ?? 1
