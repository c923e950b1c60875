// Parsers for the values of flags. Commander adds the flag's name to their messages.

import { InvalidArgumentError } from 'commander'

export function parseNumber(text: string): number {
  const value = text.trim() === '' ? Number.NaN : Number(text)
  if (!Number.isFinite(value)) throw new InvalidArgumentError(`"${text}" is not a number.`)
  return value
}

export function parseCount(text: string): number {
  const value = parseNumber(text)
  if (!Number.isInteger(value) || value < 1)
    throw new InvalidArgumentError('Give a whole number of at least 1.')
  return value
}

export function numberFrom(least: number, most = 1e6): (text: string) => number {
  return (text) => {
    const value = parseNumber(text)
    if (value >= least && value <= most) return value
    throw new InvalidArgumentError(`Give a number from ${least} to ${most}.`)
  }
}

export function integerFrom(least: number, most?: number): (text: string) => number {
  return (text) => {
    const value = numberFrom(least, most)(text)
    if (Number.isInteger(value)) return value
    throw new InvalidArgumentError('Give a whole number.')
  }
}

export function parseNames(text: string): string[] {
  const names = text.split(',').map((name) => name.trim())
  if (names.includes('') || new Set(names).size < names.length)
    throw new InvalidArgumentError('Give different names, with commas between them.')
  return names
}

export function parseRange(text: string): [min: number, max: number] {
  const bounds = text.split(',').map(parseNumber)
  if (bounds.length !== 2 || bounds[0] >= bounds[1])
    throw new InvalidArgumentError('Give the least and the greatest value, such as 0,1.')
  return [bounds[0], bounds[1]]
}

export function hostAndPort(text: string): string {
  if (Number(/^.+:(\d+)$/.exec(text)?.[1]) < 2 ** 16) return text
  throw new InvalidArgumentError('Give HOST:PORT.')
}

/** Collects the values of a flag that may be repeated. */
export function collect(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text]
}
