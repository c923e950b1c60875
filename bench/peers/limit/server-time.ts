// All that a server's worker does for a prediction: the computation, and also reading and writing ciphertexts, and
// masking refreshes. None of it depends on the values, so the input is blank, and the client's first answers serve again.

import { packInputs } from '../../../common/models/packing.js'
import { inputShape, refreshShapes } from '../../../common/models/traffic.js'
import { largest } from '../../../engine/math/vectors.js'
import type { Plan } from '../../../engine/model/model.js'
import { type Prediction, Runtime } from '../../../engine/runtime/runtime.js'
import { inTurn, takeTurns } from '../../phoenix/turns.js'
import { openClient } from '../libraries/veil.js'

/** For each number of threads, the seconds of each turn. */
export async function serverTimes(
  plan: Plan,
  threadCounts: readonly number[],
  turns: number,
): Promise<number[][]> {
  const { description } = plan
  const { encryption, packing, upload } = description
  const { cipher, keyDigits } = await openClient(encryption)
  const blank = new Float64Array(1 + largest(packing.slotFeatures))
  const request = Buffer.concat(
    packInputs(packing, upload, [blank]).map((part) =>
      cipher.encrypt(part, packing.scale, inputShape(description)),
    ),
  )
  const shapes = refreshShapes(description)
  const answers: Uint8Array[] = []
  const secondsOf = (prediction: Prediction): number => {
    const start = performance.now()
    for (let step = prediction.next(); !step.done; ) {
      const { value } = step
      if (value.kind === 'send') answers[value.index] ??= cipher.refresh(value.bytes, shapes[value.index])
      step = prediction.next(value.kind === 'receive' ? answers[value.index] : undefined)
    }
    return (performance.now() - start) / 1000
  }

  const servers = await inTurn(threadCounts, async (threads) => {
    const runtime = await Runtime.open('native', encryption, { threads })
    const keys = await inTurn(encryption.keys, (spec, index) => runtime.loadKey(spec, keyDigits[index]))
    return { runtime, keys, predictor: runtime.load(plan) }
  })
  const times = await takeTurns(servers, 1 + turns, async ({ predictor, keys }) => {
    // A server does this while it is idle.
    predictor.prepare()
    return secondsOf(predictor.predict(request, keys))
  })
  for (const { runtime } of servers) runtime.close()
  // The first turn encodes the weights.
  return times.map((each) => each.slice(1))
}
