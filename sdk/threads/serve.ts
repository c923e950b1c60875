import { parent } from '#device/workers'
import { openRpc } from '../../common/rpc.js'
import type { AnyOperations } from './thread.js'

/** An array that is returned, alone or as a field. */
function buffersOf(result: unknown): ArrayBuffer[] {
  const values = ArrayBuffer.isView(result) ? [result] : Object.values(result ?? {})
  return values.filter(ArrayBuffer.isView).map(({ buffer }) => buffer as ArrayBuffer)
}

/** Answers a `Thread`'s calls. */
export function serve(operations: AnyOperations): void {
  openRpc(operations, {
    // What is returned moves to the other thread, which leaves no copy of a secret or a slot here.
    post: (reply) => parent.post(reply, buffersOf(reply.r)),
    listen: parent.listen,
  })
}
