// The `checksum` column, which ties a row to its input's values and to the model that answered it.
//
// A plain hash would let whoever is sent the output test guesses at the inputs. So it is salted, and the salt stays
// behind, in a hidden file of the output's folder that only its owner can read.

import { createHash, createHmac, randomBytes } from 'node:crypto'
import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { isSystemError } from '../../common/files.js'
import type { Row } from '../../common/models/columns.js'
import type { ModelDescription } from '../../common/models/description.js'
import { newerFormat } from '../../common/stored.js'
import type { HeadFlags } from '../head-flags.js'

/** A salt's file holds this signature, one byte of format version, and the salt. */
const SIGNATURE = Buffer.from('veil-salt')
const FORMAT_VERSION = 1
const SALT_BYTES = 32
const CHECKSUM_DIGITS = 16

export type Checksum = (values: Row | string) => string

/** Reads or makes the salt of this user's outputs in `folder`. Without a folder, as for a pipe, it is new each time. */
export async function saltIn(folder?: string): Promise<Buffer> {
  const fresh = randomBytes(SALT_BYTES)
  if (!folder) return fresh
  const path = join(folder, `.veil-salt-${process.getuid?.() ?? 0}`)
  const header = Buffer.from([...SIGNATURE, FORMAT_VERSION])
  await writeFile(path, Buffer.concat([header, fresh]), { flag: 'wx', mode: 0o600 }).catch((error) => {
    if (!isSystemError(error, 'EEXIST')) throw error
  })
  const file = await readFile(path)
  const version = file.subarray(0, SIGNATURE.length).equals(SIGNATURE) ? file[SIGNATURE.length] : 0
  if (version > FORMAT_VERSION) throw newerFormat(path, version, FORMAT_VERSION)
  const salt = file.subarray(header.length)
  if (version === FORMAT_VERSION && salt.length === SALT_BYTES) return salt
  throw new Error(`${path} is damaged. Delete it, and start the run afresh`)
}

export async function checksumOf(
  salt: Buffer,
  { name, version }: ModelDescription,
  { head, ensemble = 1 }: HeadFlags,
): Promise<Checksum> {
  // Several heads can share one version of a CSPS model.
  const headDigest =
    head &&
    createHash('sha256')
      .update(await readFile(head))
      .digest('hex')
  const model = JSON.stringify([name, version, headDigest, ensemble])
  return (values) =>
    createHmac('sha256', salt).update(model).update(values).digest('hex').slice(0, CHECKSUM_DIGITS)
}
