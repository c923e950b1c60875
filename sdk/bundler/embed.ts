// Modules that hold a thread's script or a binary file. sdk/bundled/embedded.d.ts has their types.

import { readFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { promisify } from 'node:util'
import { gzip } from 'node:zlib'
import type { Plugin } from 'esbuild'
import { packagePath } from '../../common/paths.js'

function embedding(namespace: string, textOf: (path: string) => Promise<string>): Plugin {
  return {
    name: namespace,
    setup({ onResolve, onLoad }) {
      onResolve({ filter: new RegExp(`^${namespace}:`) }, ({ path }) => ({
        path: path.slice(namespace.length + 1),
        namespace,
      }))
      onLoad({ filter: /./, namespace }, async ({ path }) => ({
        contents: await textOf(path),
        loader: 'text',
      }))
    },
  }
}

export const scripts = (bundle: (entry: string) => Promise<string>): Plugin => embedding('script', bundle)

// From the package's root, since dist/ has the last build's copies.
const { resolve } = createRequire(packagePath('package.json'))
const packed = new Map<string, Promise<Buffer>>()

/** Compressed before it is encoded, since base 64 hides its patterns from a web server's compression. */
export const packedFiles = embedding('packed', async (path) => {
  const bytes = packed.get(path) ?? readFile(resolve(path)).then(promisify(gzip))
  packed.set(path, bytes)
  return (await bytes).toString('base64')
})
