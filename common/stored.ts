import type { ZodType } from 'zod'
import { VeilError } from './errors.js'

/**
 * Parses JSON that Veil stored with a `formatVersion`. Gives undefined if it is damaged, so that the caller can make it
 * again. Throws if its format is newer, which must not be mistaken for damage and deleted.
 */
export function parseStored<T>(
  text: string,
  schema: ZodType<T>,
  formatVersion: number,
  what: string,
): T | undefined {
  let value: { formatVersion?: number } | null
  try {
    value = JSON.parse(text)
  } catch {
    return undefined
  }
  const found = Number(value?.formatVersion)
  if (found > formatVersion) throw newerFormat(what, found, formatVersion)
  return found === formatVersion ? schema.safeParse(value).data : undefined
}

export function newerFormat(what: string, found: number, known: number): VeilError {
  return new VeilError(
    'UNIMPLEMENTED',
    `${what} has format ${found}, and this Veil reads format ${known}; it needs a newer Veil.`,
  )
}
