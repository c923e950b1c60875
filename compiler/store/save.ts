import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { DESCRIPTION_FILE } from '../../common/models/description.js'
import { demand } from '../settings.js'
import { encodeModel } from './encode.js'
import type { CompiledModel } from './model.js'

/** Writes the model whole beside its place and then swaps it in, so that a failure leaves the earlier one. */
export async function saveModel(model: CompiledModel, modelsDirectory: string): Promise<string> {
  const target = join(modelsDirectory, model.description.name)
  const replaces = existsSync(target)
  demand(
    !replaces || existsSync(join(target, DESCRIPTION_FILE)),
    `${target} exists and is not a model, so it is left alone. Choose another name or folder.`,
  )
  await mkdir(modelsDirectory, { recursive: true })
  const staging = await mkdtemp(join(modelsDirectory, '.compiling-'))
  const [fresh, earlier] = [join(staging, 'fresh'), join(staging, 'earlier')]
  try {
    await mkdir(fresh)
    for (const [file, content] of encodeModel(model))
      await writeFile(join(fresh, file), content, { flush: true })
    if (replaces) await rename(target, earlier)
    await rename(fresh, target)
  } finally {
    if (existsSync(earlier) && !existsSync(target)) await rename(earlier, target)
    await rm(staging, { recursive: true, force: true })
  }
  return target
}
