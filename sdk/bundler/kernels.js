// Compiles the client's kernels into a module of common/generated/, which then goes wherever the TypeScript goes. It is
// plain JavaScript because it runs before tsc.

import { mkdirSync, writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import asc from 'assemblyscript/asc'

const baseDir = fileURLToPath(new URL('../phoenix/crypto/assembly', import.meta.url))
const folder = new URL('../../common/generated/wasm/', import.meta.url)
// Warning 112 is about vectors in exported functions, which here are exported only to other files of the kernels.
const flags = '--outFile kernels.wasm -O3 --enable simd --runtime stub --noAssert --disableWarning 112'.split(
  ' ',
)

const { error } = await asc.main(['index.ts', '--baseDir', baseDir, ...flags], {
  stderr: process.stderr,
  writeFile(_, binary) {
    mkdirSync(folder, { recursive: true })
    const text = `export const KERNELS: string = '${Buffer.from(binary).toString('base64')}'\n`
    writeFileSync(new URL('kernels.ts', folder), text)
  },
})
if (error) throw error
