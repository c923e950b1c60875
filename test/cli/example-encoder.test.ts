// The text example's download, with a tiny encoder from a hub on loopback. The docs' check runs the real one.

import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest'
import { encoderIfExample, exampleRecipe, provideEncoder, TEXT_MODEL } from '../../cli/example-encoder.js'
import { sha256 } from '../../common/key-sets.js'
import { planCost } from '../../common/models/traffic.js'
import { packagePath } from '../../common/paths.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { textEncoder, tokenizerJson } from '../support/encoders.js'
import { startHub } from '../support/hub.js'
import { filesIn, newFolder, runVeil } from '../support/server.js'

const FILES = {
  'onnx/model.onnx': Buffer.from(textEncoder()),
  'tokenizer.json': Buffer.from(tokenizerJson()),
}
const fileOf = (path) => ({ repository: 'a/b', path, bytes: FILES[path].length, sha256: sha256(FILES[path]) })
const recipe = {
  // Whatever changes this changes MiniLM's encoder.veil too, and then the example must be compiled again.
  digest: 'ef22302b36fa0c1510b7ecfa37da128d9116694f9d206137b1efbab529b8a12a',
  network: fileOf('onnx/model.onnx'),
  tokenizer: fileOf('tokenizer.json'),
  options: exampleRecipe().options,
}
const { description } = await loadCompiledModel(packagePath('examples', 'models', TEXT_MODEL))

let send
let cache
const hub = await startHub((path, response) => send(FILES[path.replace('/a/b/resolve/main/', '')], response))

beforeEach(() => {
  send = (bytes, response) => response.end(bytes)
  hub.asked.length = 0
  cache = newFolder()
  vi.stubEnv('HF_ENDPOINT', `${hub.url}/`)
  vi.stubEnv('XDG_CACHE_HOME', cache)
})
afterEach(() => vi.unstubAllEnvs())

describe("an example's encoder", () => {
  it('is downloaded once, with progress, and again when the cached file is damaged', async () => {
    const onProgress = vi.fn()
    const path = await provideEncoder(recipe, { onProgress })
    expect(onProgress).toHaveBeenLastCalledWith(1)
    expect(filesIn(cache)).toEqual([path])
    expect(await provideEncoder(recipe)).toBe(path)
    expect(hub.asked).toHaveLength(2)

    writeFileSync(path, readFileSync(path).subarray(0, -1))
    expect(sha256(readFileSync(await provideEncoder(recipe)))).toBe(recipe.digest)
    expect(hub.asked).toHaveLength(4)
  })

  it('can be made by two at once', async () => {
    const [path] = await Promise.all([provideEncoder(recipe), provideEncoder(recipe)])
    expect(filesIn(cache)).toEqual([path])
    expect(sha256(readFileSync(path))).toBe(recipe.digest)
  })

  const WRONG = /is not the file that Veil expects/
  it.each([
    ['other bytes', (bytes, response) => response.end(bytes.toReversed()), WRONG],
    ['too few bytes', (bytes, response) => response.end(bytes.subarray(1)), WRONG],
    ['bytes without end', (_, response) => response.write(Buffer.alloc(1e6)), WRONG],
    ['a refusal', (_, response) => response.writeHead(403).end(), /the answer was 403.*HF_ENDPOINT/],
    [
      'half an answer',
      (bytes, response) => response.write(bytes.subarray(0, 9), () => response.destroy()),
      /Cannot download/,
    ],
  ])('is not kept when the hub sends %s', async (_, answer, message) => {
    send = answer
    await expect(provideEncoder(recipe)).rejects.toThrow(message)
    expect(filesIn(cache)).toEqual([])
  })

  it('is not kept when it differs from what the model was compiled with', async () => {
    const other = { ...recipe, options: { ...recipe.options, maxTokens: 9 } }
    await expect(provideEncoder(other)).rejects.toThrow(`the example needs ${recipe.digest}`)
    expect(filesIn(cache)).toEqual([])
  })

  it('is not downloaded when there is nowhere to keep it', async () => {
    writeFileSync(join(cache, 'veil'), '')
    await expect(provideEncoder(recipe)).rejects.toThrow(/cannot be kept in .*XDG_CACHE_HOME/)
    expect(hub.asked).toEqual([])
  })
})

describe(TEXT_MODEL, () => {
  it('has 77 intents, and costs at most 3 MB of keys, 150 kB a text and 15 kB in bulk', async () => {
    const { keyBytes, bytesSent, bytesReceived } = planCost(description)
    expect(description.labels).toHaveLength(77)
    expect(keyBytes).toBeLessThanOrEqual(3e6)
    expect(bytesSent + bytesReceived).toBeLessThanOrEqual(150e3)
    const bulk = planCost({ ...description, ...description.bulk })
    expect((bulk.bytesSent + bulk.bytesReceived) / description.bulk.upload.rows).toBeLessThanOrEqual(15e3)
  })

  it('lends its encoder to no model of another name or digest', async () => {
    const input = { ...description.input, encoder: { kind: 'text', digest: recipe.digest } }
    expect(await encoderIfExample({ ...description, name: 'other' })).toBeUndefined()
    expect(await encoderIfExample({ ...description, input })).toBeUndefined()
    expect(hub.asked).toEqual([])
  })

  it('fails in one line, before any server starts, when the demo cannot download', async () => {
    send = (_, response) => response.writeHead(404).end()
    expect(await runVeil(['demo', '--text', 'Where is my card?', '--data-dir', newFolder()])).toEqual({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(
        /^Downloading Xenova\/all-MiniLM-L6-v2 .*\nveil: Cannot download .*404.*\n$/,
      ),
    })
  })
})
