import { z } from 'zod'
import { ModelFolder } from '../../engine/model/folder.js'
import { readPrograms } from '../../engine/model/format-2.js'
import { loadStoredModel } from '../../engine/model/load.js'
import { type CompiledModel, compiledModel } from './model.js'
import { networkFromStored, storedNetwork } from './stored-network.js'

const storedNetworks = z.object({ original: storedNetwork, network: storedNetwork })

/** A stored model with the networks that its plans are judged against. */
export async function loadCompiledModel(
  directory: string,
  { isShared = false } = {},
): Promise<CompiledModel> {
  const folder = new ModelFolder(directory, isShared)
  const { plans } = await loadStoredModel(directory, folder)
  const { original, network } = await readPrograms(folder, storedNetworks)
  return compiledModel({ original: networkFromStored(original), network: networkFromStored(network) }, plans)
}
