import type { Hash } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { ZodType } from 'zod'

export function versionOf(digest: Hash): string {
  return digest.digest('hex').slice(0, 16)
}

/** JSON with sorted keys, so that the text does not depend on the order of the fields. */
export function sortedJson(content: unknown, replace = (value: unknown): unknown => value): string {
  return JSON.stringify(content, (_key, given: unknown) => {
    const value = replace(given)
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
  })
}

/** A compiled model's files. Each is read once, so what is digested is what is parsed. */
export class ModelFolder {
  private readonly files = new Map<string, Promise<Buffer>>()
  private readonly contents = new Map<string, Promise<unknown>>()

  /** With `isShared`, the model's arrays are in shared memory, so sending them to a thread copies nothing. */
  constructor(
    private readonly directory: string,
    readonly isShared = false,
  ) {}

  bytes(file: string): Promise<Buffer> {
    if (!this.files.has(file)) this.files.set(file, readFile(join(this.directory, file)))
    return this.files.get(file) as Promise<Buffer>
  }

  /**
   * Reads a JSON file and checks it against a schema. The file is parsed only once, with the reviver of the first call.
   */
  async json<Content>(
    file: string,
    schema: ZodType<Content>,
    makeReviver?: () => Promise<Parameters<JSON['parse']>[1]>,
  ): Promise<Content> {
    const parse = async (): Promise<unknown> =>
      JSON.parse(String(await this.bytes(file)), await makeReviver?.())
    if (!this.contents.has(file)) this.contents.set(file, parse())
    const parsed = schema.safeParse(await this.contents.get(file))
    if (parsed.success) return parsed.data
    throw new Error(`${file} is damaged at ${parsed.error.issues[0].path.join('.')}, or needs a newer Veil`)
  }

  assertVersion(stated: unknown, digest: Hash): void {
    if (versionOf(digest) !== stated) throw new Error('its files do not match its version')
  }
}
