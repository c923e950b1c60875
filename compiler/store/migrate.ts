// Rewrites the Phoenix models of format 1 in a folder of models.

import { existsSync } from 'node:fs'
import { cp, mkdir, readdir } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { z } from 'zod'
import { messageOf, VeilError } from '../../common/errors.js'
import { DESCRIPTION_FILE } from '../../common/models/description.js'
import { ModelFolder } from '../../engine/model/folder.js'
import { validateProgram } from '../../engine/program/validate.js'
import { readFormat1 } from './format-1.js'
import type { CompiledModel } from './model.js'
import { writeModelFolder } from './save.js'

/** Servers pass over hidden folders. */
const ORIGINALS_FOLDER = '.format-1'

export interface Migration {
  readonly model: CompiledModel
  readonly earlierVersion: string
  /** Where the files of format 1 are kept. */
  readonly original: string
}

/** The folders that a server would load from. */
export async function modelFoldersIn(modelsDirectory: string): Promise<string[]> {
  const names = await readdir(modelsDirectory).catch((cause) => {
    throw new VeilError('INVALID_ARGUMENT', `Cannot read ${modelsDirectory}: ${messageOf(cause)}`, { cause })
  })
  return names
    .filter((name) => !name.startsWith('.'))
    .sort()
    .map((name) => join(modelsDirectory, name))
    .filter((directory) => existsSync(join(directory, DESCRIPTION_FILE)))
}

/**
 * Rewrites one model, and keeps a copy of the original. Undefined if it needs no migration. One that fails is left as
 * it is.
 */
export async function migrateModel(directory: string): Promise<Migration | undefined> {
  const folder = new ModelFolder(directory)
  const stored = await folder.json(DESCRIPTION_FILE, z.record(z.string(), z.unknown()))
  if (stored.scheme !== 'phoenix' || stored.formatVersion !== 1) return undefined
  const model = await readFormat1(folder, stored)
  for (const { program, description } of model.plans) validateProgram(program, description)

  const earlierVersion = String(stored.version)
  const original = join(dirname(directory), ORIGINALS_FOLDER, `${basename(directory)}@${earlierVersion}`)
  await mkdir(dirname(original), { recursive: true })
  await cp(directory, original, { recursive: true, dereference: true })
  await writeModelFolder(model, directory, { replace: true })
  return { model, earlierVersion, original }
}
