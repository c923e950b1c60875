import { VeilError } from '../../common/errors.js'
import type { PhoenixInferenceHandlers } from '../../common/generated/veil/v1/PhoenixInference.js'
import type { PredictHeader__Output } from '../../common/generated/veil/v1/PredictHeader.js'
import { DIGEST } from '../../common/key-sets.js'
import { type Encryption, MAX_KEYS, type PhoenixDescription } from '../../common/models/description.js'
import { canSpoilRows } from '../../engine/runtime/result-noise.js'
import type { CallContext, Calls } from '../calls.js'
import type { KeySets } from '../key-exchange/key-sets.js'
import { findKeys, type KeySetRef, readDigits } from '../key-exchange/stored-keys.js'
import type { ModelCatalog, ServedPlan } from '../models/catalog.js'
import { checkId, checkKeys, readHeader } from '../requests.js'
import { PredictStream } from './predict-stream.js'
import type { PredictionClient } from './prediction.js'
import type { PredictionRequest } from './queue.js'

/** Computes the result's bytes. The real server uses `PredictionQueue`, and the test server a script. */
export interface PredictionRunner<Plan> {
  run(context: CallContext, request: PredictionRequest<Plan>): Promise<Uint8Array>
}

function keySetRefs({ keySets }: PredictHeader__Output, encryption: Encryption): KeySetRef[] {
  if (keySets.length > MAX_KEYS) {
    const message = `The header names ${keySets.length} key sets, and the limit is ${MAX_KEYS}.`
    throw new VeilError('INVALID_ARGUMENT', message)
  }
  return keySets.map(({ id, keys }) => ({
    id: checkId("A key set's id", id, DIGEST),
    keys: checkKeys(encryption, keys),
  }))
}

/**
 * How many rows the caller gets answers for, and pays for. That is all of them, unless the server can spoil the others.
 */
function inputsOf({ inputs }: PredictHeader__Output, description: PhoenixDescription): number {
  const { rows } = description.upload
  if (inputs <= rows) return inputs > 0 && canSpoilRows(description) ? inputs : rows
  throw new VeilError(
    'INVALID_ARGUMENT',
    `The header states ${inputs} inputs, and the call has room for ${rows}.`,
  )
}

export function phoenixService<Plan extends ServedPlan>(
  calls: Calls,
  catalog: ModelCatalog<Plan>,
  keySets: KeySets,
  predictor: PredictionRunner<Plan>,
  answerMs: number,
): PhoenixInferenceHandlers {
  return {
    Predict: calls.duplex(async (requests, send, context) => {
      const { caller, budget, signal, note, stage } = context
      note({ inputs: 0, bytesIn: 0, bytesOut: 0 })
      const header = await readHeader(requests)
      const plan = catalog.visibleTo(context).requirePlan(header.model)
      const { description } = plan
      const { name, version, encryption } = description
      note({ model: name, version, plan: description.plan })
      if (header.requireNewest && !catalog.isNewest(description)) {
        throw new VeilError('NOT_FOUND', `A newer version of ${name} is served.`)
      }
      const inputs = inputsOf(header, description)
      await budget.check(caller, inputs)
      const keys = await findKeys(keySets, caller, description, keySetRefs(header, encryption))

      const stream = new PredictStream(description, requests, send, answerMs)
      const client: PredictionClient = {
        readDigits(lacking) {
          note({ loadedKeys: true })
          return readDigits(keySets, encryption, lacking)
        },
        refresh: (index, masked) => stream.refresh(index, masked).finally(stage('refresh')),
        report: (progress) => stream.report(progress),
      }
      try {
        const result = await predictor.run(context, { plan, inputs, keys, stream, client })
        signal.throwIfAborted()
        await budget.charge(caller, inputs)
        note({ inputs })
        await stream.sendResult(result)
      } finally {
        stream.close()
        note(stream.traffic)
      }
    }),
  }
}
