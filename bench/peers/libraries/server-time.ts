// All that a server's worker does for a verdict: the computation, and also reading and writing ciphertexts, and
// masking refreshes. The clock stops while the client works.

import { inputShape, refreshShapes } from '../../../common/models/traffic.js'
import type { Plan } from '../../../engine/model/model.js'
import { type Prediction, Runtime } from '../../../engine/runtime/runtime.js'
import { inTurn, takeTurns } from '../../phoenix/turns.js'
import type { Client } from './veil.js'

const TURNS = 15

/** The seconds of each turn, on one thread and on two. */
export async function serverTimes(plan: Plan, input: Float64Array, client: Client): Promise<number[][]> {
  const { description } = plan
  const { encryption, packing } = description
  const upload = client.cipher.encrypt(input, packing.scale, inputShape(description))
  const shapes = refreshShapes(description)
  const refresh = (bytes: Uint8Array, index: number) => client.cipher.refresh(bytes, shapes[index])
  const servers = await inTurn([1, 2], async (threads) => {
    const runtime = await Runtime.open('native', encryption, { threads })
    const keys = await inTurn(encryption.keys, (spec, index) =>
      runtime.loadKey(spec, client.keyDigits[index]),
    )
    return { runtime, keys, predictor: runtime.load(plan) }
  })
  const times = await takeTurns(servers, 1 + TURNS, async ({ predictor, keys }) => {
    // A server draws the next verdict's noise while it is idle.
    predictor.prepare()
    return secondsOf(predictor.predict(upload, keys), refresh)
  })
  for (const { runtime } of servers) runtime.close()
  // The first turn encodes the weights.
  return times.map((turns) => turns.slice(1))
}

function secondsOf(
  prediction: Prediction,
  refresh: (bytes: Uint8Array, index: number) => Uint8Array,
): number {
  const answers: Uint8Array[] = []
  let milliseconds = 0
  for (let answer: Uint8Array | undefined; ; ) {
    const start = performance.now()
    const { done, value } = prediction.next(answer)
    milliseconds += performance.now() - start
    if (done) return milliseconds / 1000
    if (value.kind === 'send') answers[value.index] = refresh(value.bytes, value.index)
    answer = value.kind === 'receive' ? answers[value.index] : undefined
  }
}
