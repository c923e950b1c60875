import { VeilError } from '../../common/errors.js'
import type { PhoenixInferenceHandlers } from '../../common/generated/veil/v1/PhoenixInference.js'
import type { PredictHeader__Output } from '../../common/generated/veil/v1/PredictHeader.js'
import { DIGEST } from '../../common/key-sets.js'
import { type Encryption, MAX_KEYS } from '../../common/models/description.js'
import type { Calls } from '../calls.js'
import type { KeySets } from '../key-exchange/key-sets.js'
import { findKeys, type KeySetRef, readDigits } from '../key-exchange/stored-keys.js'
import type { ModelRegistry } from '../models/registry.js'
import { readWanted } from '../models/wanted.js'
import { checkId, checkKeys, readHeader } from '../requests.js'
import { Exchange } from './exchange.js'
import type { Client } from './prediction.js'
import type { PredictionQueue } from './queue.js'

function keySetRefs({ keySetId, keySets }: PredictHeader__Output, encryption: Encryption): KeySetRef[] {
  if (keySets.length > MAX_KEYS) {
    const message = `The header names ${keySets.length} key sets, and the limit is ${MAX_KEYS}.`
    throw new VeilError('INVALID_ARGUMENT', message)
  }
  if (keySets.length === 0 && (keySetId || encryption.keys.length > 0)) {
    return [{ id: checkId('key_set_id', keySetId, DIGEST), keys: encryption.keys }]
  }
  return keySets.map(({ id, keys }) => ({
    id: checkId("A key set's id", id, DIGEST),
    keys: checkKeys(encryption, keys),
  }))
}

export function phoenixService(
  calls: Calls,
  registry: ModelRegistry,
  keySets: KeySets,
  queue: PredictionQueue,
  answerMs: number,
): PhoenixInferenceHandlers {
  return {
    Predict: calls.duplex(async (requests, send, context) => {
      const { caller, note, stage } = context
      const header = await readHeader(requests)
      const plan = registry.requirePlan(header.model)
      const { description } = plan
      const { name, version, encryption } = description
      note({ model: name, version, plan: description.plan })
      if (header.requireNewest && registry.hasNewer(description, readWanted(header.wanted))) {
        throw new VeilError('NOT_FOUND', `A newer version of ${name} is served.`)
      }
      const keys = await findKeys(keySets, caller, description, keySetRefs(header, encryption))

      const exchange = new Exchange(description, requests, send, answerMs)
      const client: Client = {
        readDigits(lacking) {
          note({ loadedKeys: true })
          return readDigits(keySets, encryption, lacking)
        },
        refresh: (index, masked) => exchange.refresh(index, masked).finally(stage('refresh')),
        report: (progress) => exchange.report(progress),
      }
      try {
        await exchange.sendResult(await queue.run(context, { plan, keys, exchange, client }))
      } finally {
        exchange.close()
      }
    }),
  }
}
