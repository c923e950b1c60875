// All that the site serves. The scripts are bundled as any app's would be, from `veil-inference/sdk`.

import { readdirSync, readFileSync } from 'node:fs'
import { basename, extname } from 'node:path'
import { build } from 'esbuild'
import { packagePath } from '../../common/paths.js'
import type { Settings } from './settings.js'

const FOLDERS = {
  '/': 'cli/playground/static',
  '/digits/': 'examples/digits',
  '/heads/': 'examples/heads',
}
const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.png': 'image/png',
  '.onnx': 'application/octet-stream',
}

export interface SiteFile {
  readonly type: string
  readonly body: Uint8Array
}

/** The site's files by URL. A request only looks a name up here, so it cannot name a path on the disk. */
export type Files = ReadonlyMap<string, SiteFile>

export async function gatherFiles(settings: Settings): Promise<Files> {
  const { outputFiles } = await build({
    absWorkingDir: packagePath('cli/playground/page'),
    entryPoints: ['main.ts', 'worker.ts'],
    define: { SETTINGS: JSON.stringify(settings) },
    bundle: true,
    format: 'esm',
    splitting: true,
    outdir: 'unwritten',
    write: false,
  })
  const scripts = outputFiles.map(({ path, contents }) => ({
    url: `/page/${basename(path)}`,
    body: contents,
  }))
  const stored = Object.entries(FOLDERS).flatMap(([prefix, folder]) =>
    readdirSync(packagePath(folder))
      .filter((name) => extname(name) in TYPES)
      .map((name) => ({ url: prefix + name, body: readFileSync(packagePath(folder, name)) })),
  )
  return new Map(
    [...scripts, ...stored].map(({ url, body }) => [
      url === '/index.html' ? '/' : url,
      { type: TYPES[extname(url)], body },
    ]),
  )
}
