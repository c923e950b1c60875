// Writes the SDK for apps' bundlers, to dist/bundles/: once for browsers, and once for Node. Bundlers do not agree on
// how to emit a worker, a .wasm or a .proto file, so these builds hold theirs inside plain modules. Each scheme's are
// in a chunk of its own, which loads when that scheme is first used.
//
// It also writes dist/linked/, which Node imports when there is no bundler. That is the same SDK and its libraries in a
// few modules, since finding and compiling some hundreds would take a third of a new client's first verdict. It uses
// the package's own node-seal and ONNX Runtime.
//
// The arguments name the targets to write, by default all.

import { existsSync, rmSync, writeFileSync } from 'node:fs'
import { isBuiltin } from 'node:module'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { type BuildOptions, build, type Plugin } from 'esbuild'
import { packagePath } from '../../common/paths.js'
import { packedFiles, scripts } from './embed.js'
import { copyLibraries } from './libraries.js'
import { messages } from './messages.js'
import { notices } from './notices.js'

interface Target {
  readonly platform: 'browser' | 'node'
  readonly entries: Record<string, string>
  /** The output folder, within dist/. */
  readonly folder: string
  /** Matches the adapters that it takes from `bundled/`, where one exists, instead of from the platform's folder. */
  readonly bundled: RegExp
  readonly plugins: Plugin[]
}

const ADAPTER_HOMES: Record<string, string> = { '#device': 'sdk', '#platform': 'common' }

function adapters({ platform, bundled }: Target): Plugin {
  return {
    name: 'adapters',
    setup({ onResolve }) {
      onResolve({ filter: /^#(device|platform)\// }, ({ path }) => {
        const [prefix, name] = path.split('/')
        const files = [...(bundled.test(name) ? ['bundled'] : []), platform].map((kind) =>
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

/**
 * Keeps ONNX Runtime and the error classes out of the linked build. The command and `veil-inference/testing` check the
 * SDK's errors with `instanceof`, so they must share its classes.
 */
const packageFiles: Plugin = {
  name: 'package files',
  setup({ onResolve }) {
    onResolve({ filter: /^onnxruntime-web$/ }, () => ({ external: true }))
    onResolve({ filter: /\/(errors|status)\.js$/ }, ({ path, resolveDir }) => {
      const shared = ['common/errors.js', 'common/grpc/status.js'].find(
        (file) => join(resolveDir, path) === packagePath(file),
      )
      return shared ? { path: `../${shared}`, external: true } : undefined
    })
  },
}

const NODE = { platform: 'node', entries: { index: 'sdk/index.ts' } } as const
const TARGETS: Record<string, Target> = {
  browser: {
    platform: 'browser',
    entries: { index: 'sdk/core.ts' },
    folder: 'bundles/browser',
    bundled: /./,
    plugins: [],
  },
  node: { ...NODE, folder: 'bundles/node', bundled: /./, plugins: [builtinsByImport] },
  linked: {
    ...NODE,
    entries: { ...NODE.entries, thread: 'sdk/phoenix/threads/entry.ts' },
    folder: 'linked',
    bundled: /^(protos|onnx-schema)$/,
    plugins: [builtinsByImport, packageFiles],
  },
}

async function bundle(target: Target): Promise<void> {
  const { platform } = target
  const outdir = fileURLToPath(new URL(`../../${target.folder}`, import.meta.url))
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
      // Without this alias and this setting, @stdlib and zod try `eval`, which a page's policy reports even when the
      // error is caught.
      alias: {
        '@stdlib/assert-has-generator-support': './common/bundled/has-generators.cjs',
        ...options.alias,
      },
      define: { 'globalThis.__zod_globalConfig': '{ "jitless": true }', ...options.define },
      plugins: [messages, adapters(target), packedFiles, scripts(script), ...(options.plugins ?? [])],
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
      // The libraries compute their files' URLs from this. They never fetch them, since they are given the bytes.
      define: { 'import.meta.url': '"https://embedded.invalid/"' },
    })

  rmSync(outdir, { recursive: true, force: true })
  await run({
    entryPoints: target.entries,
    outdir,
    format: 'esm',
    splitting: true,
    // Node prints the whole source line of an uncaught error.
    lineLimit: 200,
    inject: ['common/bundled/async-dispose.ts'],
    plugins: target.plugins,
  })
  writeFileSync(join(outdir, 'NOTICES.txt'), notices(inputs))
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(TARGETS)
await Promise.all(names.map((name) => bundle(TARGETS[name])))
copyLibraries()
