import type { ModelsHandlers } from '../../common/generated/veil/v1/Models.js'
import { descriptionToWire } from '../../common/grpc/descriptions.js'
import type { Calls } from '../calls.js'
import type { ModelRegistry } from './registry.js'
import { readWanted } from './wanted.js'

export function modelsService(calls: Calls, registry: ModelRegistry): ModelsHandlers {
  return {
    ListModels: calls.serverStream(async ({ wanted }, send) => {
      for (const description of registry.offers(readWanted(wanted)))
        await send({ model: descriptionToWire(description) })
    }),
    DescribeModel: calls.unary(({ name, version, wanted }) => ({
      model: descriptionToWire(registry.describe(name, version, readWanted(wanted))),
    })),
  }
}
