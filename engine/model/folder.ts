import type { Hash } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { ZodType } from 'zod'

export function versionOf(digest: Hash): string {
  return digest.digest('hex').slice(0, 16)
}

/** The same text whatever the order of the fields. */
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

  constructor(private readonly directory: string) {}

  bytes(file: string): Promise<Buffer> {
    if (!this.files.has(file)) this.files.set(file, readFile(join(this.directory, file)))
    return this.files.get(file) as Promise<Buffer>
  }

  async json<Content>(
    file: string,
    schema: ZodType<Content>,
    revive?: Parameters<JSON['parse']>[1],
  ): Promise<Content> {
    const parsed = schema.safeParse(JSON.parse(String(await this.bytes(file)), revive))
    if (parsed.success) return parsed.data
    throw new Error(`${file} is damaged at ${parsed.error.issues[0].path.join('.')}, or needs a newer Veil`)
  }

  assertVersion(stated: unknown, digest: Hash): void {
    if (versionOf(digest) !== stated) throw new Error('its files do not match its version')
  }
}
