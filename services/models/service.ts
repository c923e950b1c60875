import type { ModelsHandlers } from '../../common/generated/veil/v1/Models.js'
import { descriptionToWire } from '../../common/grpc/descriptions.js'
import type { Calls } from '../calls.js'
import type { ModelCatalog } from './catalog.js'

export function modelsService(
  calls: Calls,
  catalog: Pick<ModelCatalog, 'list' | 'describe'>,
): ModelsHandlers {
  return {
    ListModels: calls.serverStream(async (_request, send) => {
      for (const { description } of catalog.list()) await send({ model: descriptionToWire(description) })
    }),
    DescribeModel: calls.unary(({ name, version, wanted }, { note }) => {
      const description = catalog.describe(name, version, wanted?.plan ?? '')
      note({ model: description.name, version: description.version })
      return { model: descriptionToWire(description) }
    }),
  }
}
