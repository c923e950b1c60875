// Writes the SDK for apps' bundlers, to dist/bundles/: once for browsers, and once for Node. Bundlers do not agree on
// how to emit a worker, a .wasm or a .proto file, so these builds hold theirs inside plain modules. Each scheme's are
// in a chunk of its own, which loads when that scheme is first used.

import { existsSync, rmSync, writeFileSync } from 'node:fs'
import { isBuiltin } from 'node:module'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { type BuildOptions, build, type Plugin } from 'esbuild'
import { packagePath } from '../../common/paths.js'
import { packedFiles, scripts } from './embed.js'
import { messages } from './messages.js'
import { notices } from './notices.js'

type Platform = 'browser' | 'node'

const ENTRIES = { browser: 'sdk/core.ts', node: 'sdk/index.ts' }
const ADAPTER_HOMES: Record<string, string> = { '#device': 'sdk', '#platform': 'common' }

/** An adapter is the one for bundles, if there is one, or else the platform's. */
function adapters(platform: Platform): Plugin {
  return {
    name: 'adapters',
    setup({ onResolve }) {
      onResolve({ filter: /^#(device|platform)\// }, ({ path }) => {
        const [prefix, name] = path.split('/')
        const files = ['bundled', platform].map((kind) =>
          packagePath(ADAPTER_HOMES[prefix], kind, `${name}.ts`),
        )
        return { path: files.find(existsSync) }
      })
    },
  }
}

/** An ES module has no `require`, so a CommonJS library is given each of Node's modules by way of an import. */
const builtinsByImport: Plugin = {
  name: 'builtins',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[\w:/]+$/ }, ({ path, kind }) =>
      kind === 'require-call' && isBuiltin(path)
        ? { path: path.replace('node:', ''), namespace: 'builtin' }
        : null,
    )
    onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `import builtin from 'node:${path}'\nmodule.exports = builtin`,
    }))
  },
}

async function bundle(platform: Platform): Promise<void> {
  const outdir = fileURLToPath(new URL(`../../bundles/${platform}`, import.meta.url))
  const inputs: string[] = []
  async function run(options: BuildOptions): Promise<string> {
    const { metafile, outputFiles } = await build({
      absWorkingDir: packagePath(),
      bundle: true,
      platform,
      target: 'es2023',
      minifySyntax: true,
      minifyWhitespace: true,
      legalComments: 'none',
      metafile: true,
      ...options,
      // Otherwise these two try `eval`, which a page's policy reports even when the error is caught.
      alias: {
        '@stdlib/assert-has-generator-support': './common/bundled/has-generators.cjs',
        ...options.alias,
      },
      define: { 'globalThis.__zod_globalConfig': '{ "jitless": true }', ...options.define },
      plugins: [messages, adapters(platform), packedFiles, scripts(script), ...(options.plugins ?? [])],
    })
    inputs.push(...Object.keys(metafile?.inputs ?? {}))
    return outputFiles?.[0].text ?? ''
  }
  const script = (entry: string) =>
    run({
      entryPoints: [entry],
      write: false,
      minify: true,
      format: 'iife',
      alias: { 'onnxruntime-web': 'onnxruntime-web/wasm' },
      inject: ['common/bundled/seal-heap.ts'],
      // The libraries look for their files beside this, and are given them instead.
      define: { 'import.meta.url': '"https://embedded.invalid/"' },
    })

  rmSync(outdir, { recursive: true, force: true })
  await run({
    entryPoints: { index: ENTRIES[platform] },
    outdir,
    format: 'esm',
    splitting: true,
    // Node prints the whole source line of an uncaught error.
    lineLimit: 200,
    inject: ['common/bundled/async-dispose.ts'],
    plugins: platform === 'node' ? [builtinsByImport] : [],
  })
  writeFileSync(join(outdir, 'NOTICES.txt'), notices(inputs))
}

await Promise.all([bundle('browser'), bundle('node')])
