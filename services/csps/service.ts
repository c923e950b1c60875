import { setMaxListeners } from 'node:events'
import { batchSize, MAX_FRAMES_PER_MESSAGE } from '../../common/csps/frames.js'
import { VeilError } from '../../common/errors.js'
import type { CspsInferenceHandlers } from '../../common/generated/veil/v1/CspsInference.js'
import type { Frame__Output } from '../../common/generated/veil/v1/Frame.js'
import type { FrameReply } from '../../common/generated/veil/v1/FrameReply.js'
import { toStatus } from '../../common/node/status.js'
import { abortable } from '../../common/waiting.js'
import type { Calls } from '../calls.js'
import type { ModelCatalog } from '../models/catalog.js'
import { Meter } from './meter.js'
import type { MainNetwork } from './model.js'
import { ReplyQueue } from './reply-queue.js'

/** Computes each frame's reply. The real server uses `NetworkRunner`, and the test server a script. */
export interface FrameRunner {
  readonly workers: number
  run(model: MainNetwork, tensor: Uint8Array, callEnded: AbortSignal): Promise<Uint8Array>
}

/**
 * The batches that a stream may have in progress, beyond one for each worker: enough to keep them busy, and few enough
 * that no caller holds up the others.
 */
const SPARE_BATCHES_PER_STREAM = 2

/** When `stopping` aborts, each stream answers what it has read and ends with the signal's reason. */
export function cspsService(
  calls: Calls,
  catalog: Pick<ModelCatalog, 'visibleTo'>,
  runner: FrameRunner,
  stopping: AbortSignal,
): CspsInferenceHandlers {
  setMaxListeners(0, stopping)
  return {
    Infer: calls.duplex(async (requests, send, context) => {
      const { caller, budget, signal, log, note, confirmCaller } = context
      const meter = new Meter(context, send)
      const replies = new ReplyQueue(runner.workers + SPARE_BATCHES_PER_STREAM)

      async function answer(model: MainNetwork, { id, tensor }: Frame__Output): Promise<FrameReply> {
        try {
          return { id, tensor: await runner.run(model, tensor, signal) }
        } catch (error) {
          const { code, details: message } = toStatus(error)
          log.debug({ frame: id, reason: message }, 'frame failed')
          return { id, failure: { code, message } }
        }
      }

      try {
        for (let isFirst = true; ; isFirst = false) {
          const { done, value: request } = await abortable(
            abortable(requests.next(), meter.refused),
            stopping,
          )
          if (done) return
          const model = catalog.visibleTo(await confirmCaller()).require('csps', request.model)
          meter.receive(model, request.frames)
          if (isFirst) await budget.check(caller, 1)
          const size = batchSize(model.description)
          for (const batch of batchesOf(request.frames, size)) {
            const answers = batch.map((frame) => answer(model, frame))
            await replies.add(answers, batch.length / size, (ready) => meter.send(model, ready))
          }
        }
      } finally {
        await replies.flush().finally(() => note(meter.facts))
      }
    }),
  }
}

function* batchesOf(frames: Frame__Output[], size: number): Generator<Frame__Output[]> {
  if (frames.length > MAX_FRAMES_PER_MESSAGE) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `The message has ${frames.length} frames, and the limit is ${MAX_FRAMES_PER_MESSAGE}.`,
    )
  }
  for (let start = 0; start < frames.length; start += size) yield frames.slice(start, start + size)
}
