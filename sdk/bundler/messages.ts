// In Node protobufjs makes a message's functions with `eval`, which a page's policy should forbid. A bundle gets them
// from protobufjs's static generator, as the modules `messages:veil` and `messages:onnx`.

import { createRequire } from 'node:module'
import { promisify } from 'node:util'
import type { Plugin } from 'esbuild'
import protobuf, { type Root } from 'protobufjs'
import { Model } from '../../common/node/onnx-schema.js'
import { protoFiles } from '../../common/node/protos.js'
import { packagePath } from '../../common/paths.js'

/** What `pbjs --target static-module` runs. */
const staticModule = promisify(createRequire(import.meta.url)('protobufjs-cli/targets/static-module.js'))

function generate(root: Root, name: string): Promise<string> {
  const functions = { encode: true, decode: true, convert: true }
  // protobufjs keeps generated types in a global table, which an app's own must not share with these.
  const module = { root: `veil-inference-${name}`, wrap: 'es6', dependency: 'protobufjs/minimal.js' }
  return staticModule(root.resolveAll(), { ...functions, ...module, es6: true, lint: '' })
}

/** Generated code leaves out the methods' paths, so the services go with it as data. */
async function contractModule(): Promise<string> {
  const root = new protobuf.Root()
  root.resolvePath = (_, file) => packagePath('proto', file)
  const parts = (root.loadSync(protoFiles()).lookup('veil.v1') as protobuf.Namespace).nestedArray
  const services = parts.filter((part) => part instanceof protobuf.Service).map((one) => [one.name, one])
  return `${await generate(root, 'veil')}\nexport const services = ${JSON.stringify(Object.fromEntries(services))}`
}

const MODULES: Record<string, string> = {
  'messages:veil': await contractModule(),
  'messages:onnx': await generate(Model.root, 'onnx'),
}

export const messages: Plugin = {
  name: 'messages',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^messages:/ }, ({ path }) => ({ path, namespace: 'messages' }))
    onLoad({ filter: /./, namespace: 'messages' }, ({ path }) => ({
      contents: MODULES[path],
      resolveDir: packagePath(),
    }))
  },
}
