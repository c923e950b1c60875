// Writes a model into a folder that a server may be reading. MODELS_DIR/NAME is always the newest version, and each
// earlier one lies beside it as NAME@VERSION, where it is still served to the clients that pinned it.

import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { z } from 'zod'
import { ENCODER_FILE } from '../../common/encoder/file.js'
import { DESCRIPTION_FILE } from '../../common/models/description.js'
import { demand } from '../settings.js'
import { encodeModel } from './encode.js'
import type { CompiledModel } from './model.js'

export interface SaveOptions {
  /** Deletes the version that the folder held. Those that were kept before it stay. */
  readonly replace?: boolean
  /** An encoder file to write beside the model, for the owner to hand to apps. No server reads it. */
  readonly encoder?: Uint8Array
}

/** What every format of either scheme has. */
const identitySchema = z.object({
  name: z.string(),
  version: z.string().regex(/^[0-9a-f]{16}$/),
  createdAt: z.iso.datetime(),
})
type Identity = z.infer<typeof identitySchema>

/** Saves a model as the newest version, and returns its folder, MODELS_DIR/NAME. */
export async function saveModel(
  model: CompiledModel,
  modelsDirectory: string,
  options: SaveOptions = {},
): Promise<string> {
  const { description } = model
  const directory = join(modelsDirectory, description.name)
  const earlier = await identityOf(directory)
  // Servers order versions by date, and the earlier one may come from a machine whose clock is ahead.
  const time = Math.max(Date.parse(description.createdAt), earlier ? Date.parse(earlier.createdAt) + 1 : 0)
  const createdAt = new Date(time).toISOString()
  await writeModelFolder({ ...model, description: { ...description, createdAt } }, directory, options)
  return directory
}

/** The folders of a model's earlier versions. */
export async function keptVersions(modelsDirectory: string, name: string): Promise<string[]> {
  const folders = (await readdir(modelsDirectory)).filter((folder) => folder.startsWith(`${name}@`))
  return folders.sort().map((folder) => join(modelsDirectory, folder))
}

/**
 * Writes the model in a hidden folder, renames the earlier one to DIRECTORY@VERSION, and renames the new one into its
 * place. So at every moment, and after any failure, at least one of the two is whole and served.
 */
export async function writeModelFolder(
  model: CompiledModel,
  directory: string,
  { replace = false, encoder }: SaveOptions = {},
): Promise<void> {
  const target = resolve(directory)
  const hasEarlier = existsSync(target)
  demand(
    !hasEarlier || existsSync(join(target, DESCRIPTION_FILE)),
    `${directory} exists and is not a model, so it is left alone. Choose another name or folder.`,
  )
  await mkdir(dirname(target), { recursive: true })
  const staging = await mkdtemp(join(dirname(target), '.compiling-'))
  // A served folder is hidden before it is deleted, so that no server reads half of it.
  const discard = async (folder: string) =>
    rename(folder, join(await mkdtemp(join(staging, 'old-')), 'model'))
  /** Discards DIRECTORY@VERSION if it holds that very model. */
  async function discardCopyOf({ name, version }: Identity): Promise<void> {
    const copy = await identityOf(`${target}@${version}`)
    if (copy?.name === name && copy.version === version) await discard(`${target}@${version}`)
  }

  try {
    const fresh = join(staging, 'fresh')
    await mkdir(fresh)
    for (const [file, content] of encodeModel(model))
      await writeFile(join(fresh, file), content, { flush: true })
    if (encoder) await writeFile(join(fresh, ENCODER_FILE), encoder, { flush: true })

    const earlier = await identityOf(target)
    if (earlier) await discardCopyOf(earlier)
    const isFree = earlier && !existsSync(`${target}@${earlier.version}`)
    const kept = `${target}@${isFree ? earlier.version : Date.now()}`
    if (hasEarlier) await rename(target, kept)
    await rename(fresh, target).catch(async (error) => {
      if (hasEarlier) await rename(kept, target)
      throw error
    })
    if (hasEarlier && replace) await discard(kept)
    await discardCopyOf(model.description)
  } finally {
    await rm(staging, { recursive: true, force: true })
  }
}

/** A folder's model name, version and date. Undefined where there is no model, or its description cannot be read. */
function identityOf(directory: string): Promise<Identity | undefined> {
  return readFile(join(directory, DESCRIPTION_FILE), 'utf8')
    .then((text) => identitySchema.parse(JSON.parse(text)))
    .catch(() => undefined)
}
