// Where a report goes.

import { existsSync } from 'node:fs'
import { appendFile, realpath, rm, writeFile } from 'node:fs/promises'
import { messageOf, VeilError } from '../../common/errors.js'

function refusal(path: string, cause: unknown): VeilError {
  const reasons: Record<string, string> = {
    EISDIR: 'it is a folder. Name a file, such as report.html.',
    ENOENT: 'its folder does not exist.',
  }
  const reason = reasons[(cause as NodeJS.ErrnoException).code ?? ''] ?? messageOf(cause)
  return new VeilError('INVALID_ARGUMENT', `Cannot write the report to ${path}: ${reason}`, { cause })
}

/** An evaluation can take hours, so the path is tried first. An earlier report stays as it is. */
export async function assertReportWritable(path: string): Promise<void> {
  const existed = existsSync(path)
  await appendFile(path, '').catch((cause) => Promise.reject(refusal(path, cause)))
  if (!existed) await rm(await realpath(path))
}

export function writeReport(path: string, html: string): Promise<void> {
  return writeFile(path, html).catch((cause) => Promise.reject(refusal(path, cause)))
}
