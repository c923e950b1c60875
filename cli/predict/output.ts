// The file of `--output`. An earlier output is replaced only by a run that answers something and reaches its end.
// Until then that run's rows are in FILE.partial, where `--resume` finds them.

import { once } from 'node:events'
import { createWriteStream, existsSync, type Stats } from 'node:fs'
import { access, chmod, constants, realpath, rename, rm, stat, truncate } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { refusal, VeilError } from '../../common/errors.js'
import { unlessMissing } from '../../common/files.js'
import { assertNotRead, reasonOf } from '../files/paths.js'
import { note } from '../terminal.js'
import { saltIn } from './checksum.js'
import { lockUntilExit } from './lock.js'

type Lines = AsyncGenerator<string>

interface Destination {
  /** The output's path, with links followed. */
  readonly file: string
  /** Where rows go until they may take the place of a file. Absent for a pipe or a device. */
  readonly draft?: string
  /** The status of the file that was there before this run. */
  readonly earlier?: Stats
}

export class Output {
  private readonly partial: string
  private isLeftAlone = false

  private constructor(
    private readonly name: string,
    private readonly destination: Destination,
    readonly salt: Buffer,
  ) {
    this.partial = `${destination.file}.partial`
  }

  /** Checks and locks the path, and changes nothing in it. `sources` are all the paths that the run reads. */
  static async open(path: string, sources: readonly string[]): Promise<Output> {
    try {
      const earlier = await unlessMissing(stat(path))
      if (earlier?.isDirectory()) throw new Error('it is a folder')
      if (earlier && !earlier.isFile()) return new Output(path, { file: path }, await saltIn())
      const file = earlier ? await realpath(path) : join(await realpath(dirname(path)), basename(path))
      if (earlier) await access(file, constants.W_OK)
      for (const each of [file, `${file}.partial`]) await assertNotRead(each, sources, '--output')
      const draft = join(await lockUntilExit(file), 'rows')
      return new Output(path, { file, draft, earlier }, await saltIn(dirname(file)))
    } catch (cause) {
      if (cause instanceof VeilError) throw cause
      throw refusal(`Cannot write to ${path}: ${reasonOf(cause)}.`, { cause })
    }
  }

  /** The file with the latest run's rows, if there is one. */
  resumable(): string | undefined {
    const { file, draft } = this.destination
    if (!draft) throw refusal(`${this.name} is not a file, so the run cannot resume.`)
    return [this.partial, file].find((path) => existsSync(path))
  }

  /** Writes a new output. `hasAnswer` tells whether any line so far holds an answer. */
  async create(lines: Lines, hasAnswer: () => boolean): Promise<void> {
    const { file, draft, earlier } = this.destination
    if (!draft) return this.write(file, lines)
    const { partial } = this
    const target = earlier?.size ? partial : file
    let isPlaced = false
    const place = async (): Promise<void> => {
      if (target === file) await rm(partial, { force: true })
      await this.move(draft, target)
      isPlaced = true
    }
    async function* placing(): AsyncGenerator<string> {
      for await (const line of lines) {
        yield line
        if (!isPlaced && hasAnswer()) await place()
      }
    }
    await this.write(draft, placing())
    if (isPlaced) return
    if (!earlier?.size && !existsSync(partial)) return place()
    this.isLeftAlone = true
    note(`No input got an answer, so ${this.name} is left as it was.`)
  }

  /** Replaces the contents of `path` by these lines, atomically. */
  async rewrite(path: string, lines: Lines): Promise<void> {
    const draft = this.destination.draft as string
    await this.write(draft, lines)
    await this.move(draft, path)
  }

  /** Adds lines after the first `length` bytes of `path`. */
  async extend(path: string, length: number, lines: Lines): Promise<void> {
    // By path, since Windows will not truncate through a handle that appends.
    await truncate(path, length)
    await this.write(path, lines, 'a')
  }

  /** Call it when the run has written what it can. `isComplete` says that every input has its row. */
  async finish(isComplete: boolean): Promise<void> {
    const { partial, destination } = this
    if (this.isLeftAlone || !destination.draft || !existsSync(partial)) return
    if (isComplete) await this.move(partial, destination.file)
    else note(`${this.name} is left as it was, and this run's rows are in ${partial}.`)
  }

  private async move(from: string, to: string): Promise<void> {
    const { earlier } = this.destination
    if (earlier) await chmod(from, earlier.mode)
    await rename(from, to)
  }

  private async write(path: string, lines: Lines, flags = 'w'): Promise<void> {
    try {
      const stream = createWriteStream(path, { flags })
      await once(stream, 'open')
      await pipeline(lines, stream)
    } catch (cause) {
      // Lets the call in flight end first, or else closing the client would report it as failed too.
      await lines.return(undefined)
      if (!(cause as NodeJS.ErrnoException).syscall) throw cause
      throw new VeilError('INTERNAL', `Cannot write to ${this.name}: ${reasonOf(cause)}.`, { cause })
    }
  }
}
