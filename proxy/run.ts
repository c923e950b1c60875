// One request's rows through a model, with a result for each.

import { type ErrorCode, VeilError } from '../common/errors.js'
import type { Input } from '../sdk/index.js'
import type { Rows } from './inputs.js'
import type { OpenModel, Result } from './models.js'

/**
 * Errors that may depend on a row's values. The rows after such an error are still sent, or the server would learn of
 * it.
 */
const OWN_FAULTS: readonly ErrorCode[] = ['INVALID_ARGUMENT', 'OUT_OF_PLANNED_RANGE', 'BAD_RESPONSE']

export type RowResult = Result | { status: 'error'; code: ErrorCode; message: string; version?: undefined }

export function failedRow({ code, message }: Pick<VeilError, 'code' | 'message'>): RowResult {
  return { status: 'error', code, message }
}

/**
 * Gives a result for each row. A fault of the server, such as a spent budget, is thrown if no row has an answer.
 * Otherwise the answers are kept, since they have been paid for, and the fault becomes the error of the other rows.
 */
export async function runRows(model: OpenModel, rows: Rows, signal: AbortSignal): Promise<RowResult[]> {
  const unread = new Map<number, VeilError>()
  let fault: VeilError | undefined

  async function read(row: number): Promise<Input> {
    try {
      return await rows.read(row)
    } catch (error) {
      if (!(error instanceof VeilError)) throw error
      unread.set(row, error)
      // The SDK refuses an empty input, and under Phoenix sends a decoy for it.
      return new Float32Array()
    }
  }
  // The SDK sends a short batch when its source pauses. So a batch is read whole before any of it is handed over, or
  // else the number of calls would show which images were slow to decode.
  async function* inputs(): AsyncGenerator<Input> {
    const description = model.describe()
    const size = (description.scheme === 'phoenix' && description.bulk?.upload.rows) || 1
    for (let start = 0; start < rows.count && !fault; start += size) {
      const batch: Input[] = []
      for (let row = start; row < Math.min(start + size, rows.count) && !signal.aborted; row++)
        batch.push(await read(row))
      signal.throwIfAborted()
      yield* batch
    }
  }

  const results: RowResult[] = []
  try {
    for await (const result of model.run(inputs(), signal)) {
      const isOwnFault = result.status === 'error' && OWN_FAULTS.includes(result.code)
      if (result.status === 'error' && !isOwnFault) fault ??= new VeilError(result.code, result.message)
      const cause = isOwnFault && unread.get(results.length)
      results.push(cause ? { ...result, message: cause.message } : result)
    }
  } catch (error) {
    if (!(error instanceof VeilError) || signal.aborted) throw error
    fault = error
  }
  if (!fault) return results
  if (results.every(({ status }) => status === 'error')) throw fault
  return results.concat(new Array(rows.count - results.length).fill(failedRow(fault)))
}
