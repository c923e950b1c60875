// Downloads from the Hugging Face Hub. A file is named by its digest too, so a changed repository or a mirror cannot
// give another in its place.

import { messageOf, VeilError } from '../common/errors.js'
import { sha256 } from '../common/key-sets.js'

export interface HubFile {
  readonly repository: string
  readonly path: string
  readonly bytes: number
  readonly sha256: string
}

export interface HubWatch {
  readonly signal?: AbortSignal
  onBytes(count: number): void
}

export async function downloadFromHub(file: HubFile, watch: HubWatch): Promise<Uint8Array> {
  // Hugging Face's own clients read this variable too.
  const hub = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '')
  const url = `${hub}/${file.repository}/resolve/main/${file.path}`
  const bytes = await readAtMost(url, file.bytes, watch).catch((cause) => {
    const reason = messageOf(cause.cause ?? cause)
    const advice = 'Try again, or set HF_ENDPOINT to a mirror of Hugging Face.'
    throw new VeilError('UNAVAILABLE', `Cannot download ${url}: ${reason}. ${advice}`, { cause })
  })
  if (bytes && sha256(bytes) === file.sha256) return bytes
  throw new VeilError(
    'BAD_RESPONSE',
    `${url} is not the file that Veil expects, whose SHA-256 is ${file.sha256}. It was not used.`,
  )
}

/** Downloads at most `most` bytes. Gives undefined for a longer answer, which is not read to its end. */
async function readAtMost(
  url: string,
  most: number,
  { signal, onBytes }: HubWatch,
): Promise<Uint8Array | undefined> {
  const response = await fetch(url, { signal })
  if (!response.ok) {
    await response.body?.cancel()
    throw new Error(`the answer was ${response.status}`)
  }
  const bytes = new Uint8Array(most)
  let filled = 0
  for await (const chunk of response.body ?? []) {
    if (filled + chunk.length > most) return undefined
    bytes.set(chunk, filled)
    filled += chunk.length
    onBytes(chunk.length)
  }
  return bytes.subarray(0, filled)
}
