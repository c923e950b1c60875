// Checks the path of a report, and writes it.

import { existsSync } from 'node:fs'
import { appendFile, open, realpath, rm, stat, writeFile } from 'node:fs/promises'
import { messageOf, VeilError } from '../../common/errors.js'

const DOCTYPE = '<!DOCTYPE html>'

function refusal(path: string, cause: unknown): VeilError {
  const reasons: Record<string, string> = {
    EISDIR: 'it is a folder. Name a file, such as report.html.',
    ENOENT: 'its folder does not exist.',
  }
  const reason = reasons[(cause as NodeJS.ErrnoException).code ?? ''] ?? messageOf(cause)
  return new VeilError('INVALID_ARGUMENT', `Cannot write the report to ${path}: ${reason}`, { cause })
}

/** Tries the path first, since an evaluation can take hours. An earlier report stays as it is. */
export async function assertReportWritable(path: string): Promise<void> {
  const existed = existsSync(path)
  await appendFile(path, '').catch((cause) => Promise.reject(refusal(path, cause)))
  if (!existed) return rm(await realpath(path))
  // Never overwrite another kind of file. It may be one that the run reads, such as an IDX file's labels or the model's
  // own.
  if (!(await mayReplace(await realpath(path).catch(() => path))))
    throw refusal(path, 'it holds something other than a report. Name a new file, or one that ends in .html.')
}

async function mayReplace(path: string): Promise<boolean> {
  if (/\.html?$/i.test(path) || (await stat(path)).size === 0) return true
  const file = await open(path)
  const { buffer } = await file.read(Buffer.alloc(DOCTYPE.length)).finally(() => file.close())
  return buffer.toString() === DOCTYPE
}

export function writeReport(path: string, html: string): Promise<void> {
  return writeFile(path, html).catch((cause) => Promise.reject(refusal(path, cause)))
}
