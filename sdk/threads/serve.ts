import { parent } from '#device/workers'
import { openRpc } from '../../common/rpc.js'
import type { AnyOperations } from './thread.js'

/** The buffers of a result that is a typed array, or that has typed arrays as fields. */
function buffersOf(result: unknown): ArrayBuffer[] {
  const values = ArrayBuffer.isView(result) ? [result] : Object.values(result ?? {})
  return values.filter(ArrayBuffer.isView).map(({ buffer }) => buffer as ArrayBuffer)
}

/** Answers a `Thread`'s calls. */
export function serve(operations: AnyOperations): void {
  openRpc(operations, {
    // Results are transferred, not copied, so that no secret or slot stays in this thread.
    post: (reply) => parent.post(reply, buffersOf(reply.r)),
    listen: parent.listen,
  })
}
