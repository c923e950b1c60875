// The members of a ZIP archive, unpacked on demand.

import { crc32 } from 'node:zlib'
import { messageOf, refusal } from '../../common/errors.js'

/** A workbook has a few members for each sheet. */
const MAX_MEMBERS = 10_000

export interface Member {
  readonly path: string
  /** The unpacked size that the archive's index states. `unpack` fails if the member is larger. */
  readonly size: number
  /** Fails at the end if the checksum is wrong. */
  unpack(): AsyncGenerator<Buffer>
}

export async function openZip(file: Buffer): Promise<Member[]> {
  const { fromBufferPromise } = await import('yauzl')
  const zip = await fromBufferPromise(file).catch(damaged)
  if (zip.entryCount > MAX_MEMBERS)
    throw refusal(`The archive has ${zip.entryCount} members, and the limit is ${MAX_MEMBERS}.`)
  const members: Member[] = []
  for await (const entry of zip.eachEntry()) {
    members.push({
      path: entry.fileName,
      size: entry.uncompressedSize,
      async *unpack() {
        let checksum = 0
        try {
          for await (const chunk of await zip.openReadStreamPromise(entry)) {
            checksum = crc32(chunk, checksum)
            yield chunk
          }
        } catch (cause) {
          damaged(cause)
        }
        if (checksum !== entry.crc32) damaged('wrong checksum')
      },
    })
  }
  return members
}

export function checkUnpackedSize(what: string, members: readonly Member[], limit: number): void {
  const size = members.reduce((sum, member) => sum + member.size, 0)
  if (size > limit) throw refusal(`The ${what} unpacks to ${size} bytes, and the limit is ${limit}.`)
}

function damaged(cause: unknown): never {
  throw refusal(`The archive is damaged or cut short (${messageOf(cause).split('.')[0]}).`, { cause })
}
