import type { ModelsHandlers } from '../../common/generated/veil/v1/Models.js'
import { descriptionToWire } from '../../common/grpc/descriptions.js'
import type { Calls } from '../calls.js'
import type { ModelCatalog } from './catalog.js'

export function modelsService(calls: Calls, catalog: Pick<ModelCatalog, 'visibleTo'>): ModelsHandlers {
  return {
    ListModels: calls.serverStream(async (_request, send, context) => {
      for (const { description } of catalog.visibleTo(context).list())
        await send({ model: descriptionToWire(description) })
    }),
    DescribeModel: calls.unary(({ name, version, wanted }, context) => {
      const description = catalog.visibleTo(context).describe(name, version, wanted?.plan ?? '')
      context.note({ model: description.name, version: description.version })
      return { model: descriptionToWire(description) }
    }),
  }
}
