import { z } from 'zod'
import { messageOf, VeilError } from '../../common/errors.js'
import { DESCRIPTION_FILE } from '../../common/models/description.js'
import { validateProgram } from '../program/validate.js'
import { ModelFolder } from './folder.js'
import { readFormat2 } from './format-2.js'
import { assertRunnable, programsOf, type StoredModel } from './model.js'

/** Loads a Phoenix model's plans. Refuses a model that is damaged, or whose programs do not fit their descriptions. */
export async function loadStoredModel(
  directory: string,
  folder = new ModelFolder(directory),
): Promise<StoredModel> {
  try {
    const stored = await folder.json(DESCRIPTION_FILE, z.record(z.string(), z.unknown()))
    if (stored.scheme !== 'phoenix') throw new Error('it is not a Phoenix model')
    if (stored.formatVersion === 1)
      throw new Error('it has format 1. Run `veil migrate` on the folder that holds it')
    if (stored.formatVersion !== 2 && stored.formatVersion !== 3)
      throw new Error(`it has format ${JSON.stringify(stored.formatVersion)}, and needs a newer Veil`)
    const model = await readFormat2(folder, stored)
    for (const { description, program } of programsOf(model.plans)) {
      assertRunnable(description)
      try {
        validateProgram(program, description)
      } catch (cause) {
        throw new Error(`in its ${description.plan} program, ${messageOf(cause)}`, { cause })
      }
    }
    return model
  } catch (cause) {
    const message = `The model in ${directory} cannot be loaded: ${messageOf(cause)}`
    throw new VeilError('INVALID_ARGUMENT', message, { cause })
  }
}
