import { z } from 'zod'
import { arrayReviver } from '../../engine/model/arrays.js'
import { ModelFolder } from '../../engine/model/folder.js'
import { ARRAYS_FILE, PROGRAMS_FILE } from '../../engine/model/format-2.js'
import { loadStoredModel } from '../../engine/model/load.js'
import { type CompiledModel, compiledModel } from './model.js'
import { networkFromStored, storedNetwork } from './stored-network.js'

const storedNetworks = z.object({ original: storedNetwork, network: storedNetwork })

/** A stored model with the networks that its plans are judged against. */
export async function loadCompiledModel(directory: string): Promise<CompiledModel> {
  const folder = new ModelFolder(directory)
  const { plans } = await loadStoredModel(directory, folder)
  const revive = arrayReviver(await folder.bytes(ARRAYS_FILE))
  const { original, network } = await folder.json(PROGRAMS_FILE, storedNetworks, revive)
  return compiledModel({ original: networkFromStored(original), network: networkFromStored(network) }, plans)
}
