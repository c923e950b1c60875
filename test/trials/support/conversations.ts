// What a WebSocket's client sends, damaged.

import { encodeFrame } from '../../../common/web/framing.js'
import { framesOf } from '../../support/web.js'
import { mutateBytes, mutateJson } from './mutate.js'

/** `calls` are each a method and its requests. One to three frames are damaged, dropped, repeated or moved. */
export function damagedConversation(calls, token, random) {
  const opening = (path) => ({ path, metadata: { authorization: `Bearer ${token}` }, timeoutMs: 5000 })
  const frames = calls.flatMap(([{ path, requestSerialize }, ...requests], index) => {
    const call = index + 1
    const open = encodeFrame({ kind: 'open', call, opening: opening(path) })
    const rest = [
      ...requests.flatMap((request) => framesOf(call, requestSerialize(request))),
      { kind: random.pick(['finish', 'finish', 'cancel']), call },
    ]
    const isSound = random.below(8) > 0
    return [
      isSound ? open : Buffer.concat([open.subarray(0, 5), mutateJson(opening(path), random)]),
      ...rest.map(encodeFrame),
    ]
  })
  for (let edits = 1 + random.below(3); edits > 0; edits--) {
    const at = random.below(frames.length)
    const [frame] = frames.splice(at, 1)
    const changes = [[mutateBytes(frame, random)], [], [frame, frame]]
    if (random.below(4)) frames.splice(at, 0, ...random.pick(changes))
    else frames.splice(random.below(frames.length), 0, frame)
  }
  return frames
}
