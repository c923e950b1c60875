// Callers of two kinds: the SDK's, whose answers are checked, and bare ones, which cost the trial next to nothing.

import { expect } from 'vitest'
import { KeyExchange } from '../../../common/grpc/contract.js'
import { keysFor, wireClient } from '../../support/wire.js'

/** For `scoresModel()`. */
export async function predictRightly(model, random) {
  const [a, b, c, d] = Array.from({ length: 4 }, () => random.fraction())
  const answer = await model.predict([a, b, c, d])
  expect(answer.scores).toEqual([a * a, b * b, (c + d) ** 2].map((score) => expect.closeTo(score, 1.7)))
  return answer
}

/** Its keys and ciphertexts are zeros but for their seeds. A server cannot tell, and does the same work on them. */
export function bareCaller(address, model, options = {}) {
  const wire = wireClient(address, options)
  const keys = keysFor(model)
  return {
    connection: wire.connection,
    keys,
    upload: async () => void (await wire.upload(keys)),
    /** One call, with no retry. */
    predict: ({ input = keys.input, ...callOptions } = {}) => wire.predict({ ...keys, input }, callOptions),
    pause: (callOptions?) => wire.pause(keys, callOptions),
    deleteKeys: () => wire.ask(KeyExchange.DeleteKeySet, keys),
  }
}
