// ONNX Runtime and node-seal come in many builds, over 200 MB in all, and Veil loads one of each. Those files ship in
// dist/node_modules/, where Node looks first, so that nobody who installs Veil gets the rest.

import { cpSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { packagePath } from '../../common/paths.js'

const FILES: Record<string, string[]> = {
  'node-seal': ['LICENSE', 'allows_wasm_cf_worker_umd.js', 'seal_allows_wasm_cf_worker.wasm'],
  'onnxruntime-common': ['dist/esm'],
  'onnxruntime-web': ['ort.node.min.mjs', 'ort-wasm-simd-threaded.mjs', 'ort-wasm-simd-threaded.wasm'].map(
    (file) => `dist/${file}`,
  ),
}

export function copyLibraries(): void {
  for (const [name, files] of Object.entries(FILES)) {
    for (const file of ['package.json', ...files]) {
      const path = `node_modules/${name}/${file}`
      cpSync(packagePath(path), fileURLToPath(new URL(`../../${path}`, import.meta.url)), {
        recursive: true,
        filter: (source) => !/\.(map|ts)$/.test(source),
      })
    }
  }
}
