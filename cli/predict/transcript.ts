// The file of `--transcript`: a line of JSON for everything that the client hands to the network. Each line is written
// before its bytes leave, so even a run that is killed or cannot write has sent nothing that is not listed.

import { appendFileSync, existsSync } from 'node:fs'
import { type FileHandle, open, realpath, rm, stat } from 'node:fs/promises'
import { refusal, VeilError } from '../../common/errors.js'
import { unlessMissing } from '../../common/files.js'
import { sha256 } from '../../common/key-sets.js'
import type { ConnectOptions, SentCall, SentMessage } from '../../sdk/index.js'
import { assertNotRead, isAmong, reasonOf } from '../files/paths.js'
import { note } from '../terminal.js'
import { type Content, contentOfHeaders, contentOfMessage } from './sent.js'

/** Each run's first line states it, since `--resume` may add to what another release began. */
const FORMAT_VERSION = 1
const FIRST_WORDS = '{"what":"start of a run"'

export interface TranscriptFlags {
  readonly server: string
  readonly output?: string
  readonly resume?: boolean
}

export class Transcript {
  /** By call, what its last message was. Only a call with refreshes needs it. */
  private readonly latest = new Map<number, string>()
  private readonly totals = new Map<string, number>()

  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
  ) {}

  /** Opens a transcript for appending. The file must be empty or, with `--resume`, an earlier transcript. */
  static async open(path: string, sources: readonly string[], flags: TranscriptFlags): Promise<Transcript> {
    const earlier = await unlessMissing(stat(path)).catch(() => undefined)
    let file: FileHandle | undefined
    try {
      file = await open(path, 'a', 0o600)
      if ((await file.stat()).isFile()) await assertOwnFile(path, sources, flags.output)
      if (earlier?.isFile() && earlier.size > 0) await assertResumable(path, flags)
    } catch (cause) {
      await file?.close()
      if (file && !earlier) await rm(await realpath(path))
      throw cause instanceof VeilError
        ? cause
        : refusal(`Cannot write to ${path}: ${reasonOf(cause)}.`, { cause })
    }
    const transcript = new Transcript(path, file)
    transcript.write({
      what: 'start of a run',
      formatVersion: FORMAT_VERSION,
      bytes: 0,
      time: new Date(),
      server: flags.server,
    })
    return transcript
  }

  readonly watchers: Pick<ConnectOptions, 'onCall' | 'onSend'> = {
    onCall: (sent) => {
      const size = Object.entries(sent.metadata).flat().join('').length
      this.add(sent, contentOfHeaders(sent.path, sent.metadata), size)
    },
    onSend: (sent) => {
      const { buffer, byteOffset, length } = sent.bytes
      const content = contentOfMessage(
        sent.path,
        Buffer.from(buffer, byteOffset, length),
        this.latest.get(sent.call),
      )
      if (content.what.endsWith('refresh')) this.latest.set(sent.call, content.what)
      this.add(sent, content, length, sha256(sent.bytes))
    },
  }

  async close(): Promise<void> {
    await this.file.close()
    const totals = [...this.totals].sort(([, a], [, b]) => b - a)
    note(`${this.path} lists what this run sent. In bytes:`)
    for (const [what, bytes] of totals) note(`${bytes.toLocaleString('en-US').padStart(15)}  ${what}`)
  }

  private add(
    { call, path }: SentCall | SentMessage,
    { what, fields }: Content,
    bytes: number,
    sha256?: string,
  ): void {
    this.write({ what, bytes, time: new Date(), call, method: path, sha256, fields })
    this.totals.set(what, (this.totals.get(what) ?? 0) + bytes)
  }

  private write(line: object): void {
    try {
      appendFileSync(this.file.fd, `${JSON.stringify(line)}\n`)
    } catch (cause) {
      throw new VeilError('INTERNAL', `Cannot write to ${this.path}: ${reasonOf(cause)}.`, { cause })
    }
  }
}

/**
 * Throws if the transcript is also an input or the output. It must exist by now, so that it is found under any other
 * name.
 */
async function assertOwnFile(path: string, sources: readonly string[], output?: string): Promise<void> {
  await assertNotRead(await realpath(path), sources, '--transcript')
  if (!output) return
  const partial = `${existsSync(output) ? await realpath(output) : output}.partial`
  if (await isAmong(path, [output, partial]))
    throw refusal(`${path} is for --output. Give --transcript another file.`)
}

async function assertResumable(path: string, { resume }: TranscriptFlags): Promise<void> {
  const file = await open(path)
  const { buffer } = await file.read(Buffer.alloc(FIRST_WORDS.length)).finally(() => file.close())
  if (resume && buffer.toString() === FIRST_WORDS) return
  throw refusal(
    `${path} already exists. Give --transcript a new file; only --resume adds to an earlier transcript.`,
  )
}
