// The encoder of the text example, which is too large to ship. It is made on first use from MiniLM's files on Hugging
// Face, as `veil compile` made it, and kept in the user's cache.

import { readFileSync } from 'node:fs'
import { mkdir, mkdtemp, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { messageOf, VeilError } from '../common/errors.js'
import { sha256InBackground } from '../common/key-sets.js'
import { DESCRIPTION_FILE, type ModelDescription } from '../common/models/description.js'
import { cachePath, packagePath } from '../common/paths.js'
import type { EncoderOptions } from '../compiler/encoder/build.js'
import { downloadFromHub, type HubFile } from './hub.js'
import { progressBar } from './progress.js'
import { formatBytes, note } from './terminal.js'

export const TEXT_MODEL = 'banking-intents'

export interface EncoderRecipe {
  /** The SHA-256 of the `encoder.veil` that the other fields must produce. */
  readonly digest: string
  readonly network: HubFile
  readonly tokenizer: HubFile
  readonly options: EncoderOptions
}

export interface DownloadWatch {
  readonly signal?: AbortSignal
  /** Never called when the cache has the encoder. */
  onProgress?(fraction: number): void
}

/**
 * How to make the example's encoder. The digest comes from the shipped model, and test/release/docs.check.ts checks the
 * rest against it.
 */
export function exampleRecipe(): EncoderRecipe {
  const description = readFileSync(packagePath('examples', 'models', TEXT_MODEL, DESCRIPTION_FILE), 'utf8')
  const repository = 'Xenova/all-MiniLM-L6-v2'
  return {
    digest: JSON.parse(description).input.encoder.digest,
    network: {
      repository,
      path: 'onnx/model.onnx',
      bytes: 90_387_606,
      sha256: '759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e',
    },
    tokenizer: {
      repository,
      path: 'tokenizer.json',
      bytes: 711_661,
      sha256: 'da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0',
    },
    options: { maxTokens: 48, pooling: 'mean', normalize: true },
  }
}

/**
 * The example's encoder, if this is the text example and the user gave no `--encoder`. Any other model's must come from
 * the user.
 */
export async function encoderIfExample({ name, input }: ModelDescription): Promise<string | undefined> {
  if (name !== TEXT_MODEL) return undefined
  const recipe = exampleRecipe()
  return input.encoder?.digest === recipe.digest ? provideEncoder(recipe) : undefined
}

export function cachedPathOf({ digest }: EncoderRecipe): string {
  return cachePath('encoders', `${digest}.veil`)
}

/** Gives the path of the cached `encoder.veil`, which is made first if it is missing or damaged. */
export async function provideEncoder(recipe: EncoderRecipe, watch: DownloadWatch = {}): Promise<string> {
  const path = cachedPathOf(recipe)
  if ((await readFile(path).then(sha256InBackground, () => undefined)) === recipe.digest) return path
  await make(recipe, path, watch).catch((cause) => {
    if (cause instanceof VeilError) throw cause
    const advice = 'Set XDG_CACHE_HOME to a folder that can be written.'
    const message = `The encoder cannot be kept in ${dirname(path)}: ${messageOf(cause)}. ${advice}`
    throw new VeilError('INTERNAL', message, { cause })
  })
  return path
}

async function make(recipe: EncoderRecipe, path: string, watch: DownloadWatch): Promise<void> {
  await mkdir(dirname(path), { recursive: true })
  const sources = await download([recipe.tokenizer, recipe.network], watch)
  const { buildEncoder } = await import('../compiler/encoder/build.js')
  const staging = await mkdtemp(`${path}.making-`)
  try {
    const [tokenizer, network, made] = ['tokenizer', 'network', 'made'].map((name) => join(staging, name))
    await Promise.all([writeFile(tokenizer, sources[0]), writeFile(network, sources[1])])
    const { bytes, ref } = await buildEncoder(network, { ...recipe.options, tokenizer })
    if (ref.digest !== recipe.digest) {
      const message = `The encoder came out with the SHA-256 ${ref.digest}, and the example needs ${recipe.digest}.`
      throw new VeilError('INTERNAL', message)
    }
    await writeFile(made, bytes)
    // Another process finds the whole file or none.
    await rename(made, path)
  } finally {
    await rm(staging, { recursive: true, force: true })
  }
}

async function download(files: HubFile[], { signal, onProgress }: DownloadWatch): Promise<Uint8Array[]> {
  const total = files.reduce((sum, { bytes }) => sum + bytes, 0)
  note(`Downloading ${files[0].repository} from Hugging Face, this once: ${formatBytes(total)}.`)
  const bar = progressBar('Downloading')
  let done = 0
  const onBytes = (count: number): void => {
    done += count
    bar.update(done, total)
    onProgress?.(done / total)
  }
  try {
    const contents = []
    for (const file of files) contents.push(await downloadFromHub(file, { signal, onBytes }))
    return contents
  } finally {
    bar.stop()
  }
}
