// One request's rows through a model, with a result for each.

import { type ErrorCode, VeilError } from '../common/errors.js'
import type { Rows } from './inputs.js'
import type { Model, Result } from './models.js'

/** These may depend on a row's values, so the rows after one are sent all the same. */
const OWN_FAULTS: readonly ErrorCode[] = ['INVALID_ARGUMENT', 'OUT_OF_PLANNED_RANGE', 'BAD_RESPONSE']

export type RowResult = Result | { status: 'error'; code: ErrorCode; message: string; version?: undefined }

export function failedRow({ code, message }: Pick<VeilError, 'code' | 'message'>): RowResult {
  return { status: 'error', code, message }
}

/**
 * A fault of the server, such as a spent budget, is thrown if it comes first. After some answers, which have been paid
 * for, it becomes the error of each row that remains.
 */
export async function runRows(model: Model, rows: Rows, signal: AbortSignal): Promise<RowResult[]> {
  const unread = new Map<number, VeilError>()
  async function* inputs() {
    for (let row = 0; row < rows.count; row++) {
      try {
        yield await rows.read(row)
      } catch (error) {
        if (!(error instanceof VeilError)) throw error
        unread.set(row, error)
        // The SDK refuses an empty input, and under Phoenix sends a decoy for it.
        yield new Float32Array()
      }
    }
  }

  const results: RowResult[] = []
  try {
    for await (const result of model.run(inputs(), signal)) {
      if (result.status === 'error' && !OWN_FAULTS.includes(result.code))
        throw new VeilError(result.code, result.message)
      const fault = unread.get(results.length)
      results.push(fault ? ({ ...result, message: fault.message } as Result) : result)
    }
    return results
  } catch (error) {
    const hasAnswers = results.some(({ status }) => status !== 'error')
    if (!(error instanceof VeilError) || !hasAnswers || signal.aborted) throw error
    return results.concat(new Array(rows.count - results.length).fill(failedRow(error)))
  }
}
