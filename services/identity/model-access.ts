// Which models a caller may use. A rule names models, and covers all their versions.

import { MODEL_NAME } from '../../common/models/description.js'
import type { Reloader } from '../operations/reloader.js'

export interface Caller {
  /** Key sets, limits and budgets belong to this name. */
  readonly name: string
  /** The models that it may use. Absent means all. */
  readonly models?: ReadonlySet<string>
}

const ALL = '*'
const MODELS_FIELD = /\s+models=(.*)$/i
const SCOPE_PREFIX = 'veil:model:'

export interface AccessLine extends Pick<Caller, 'models'> {
  readonly number: number
  /** The line's text before its list of models. */
  readonly subject: string
  readonly hasList: boolean
}

/**
 * Parses the lines that are neither empty nor comments. Errors give a line's number, never its text, which may hold a
 * token.
 */
export function accessLines(text: string): AccessLine[] {
  return text.split(/\r\n?|\n/).flatMap((untrimmed, index) => {
    const [line, number] = [untrimmed.trim(), index + 1]
    if (!line || line.startsWith('#')) return []
    const field = MODELS_FIELD.exec(line)
    if (!field) return { number, subject: line, hasList: false }
    const models = parseModels(field[1], number)
    return { number, subject: line.slice(0, field.index), hasList: true, models }
  })
}

function parseModels(list: string, lineNumber: number): Caller['models'] {
  if (list.trim() === ALL) return undefined
  const names = list
    .split(',')
    .map((name) => name.trim().toLowerCase())
    .filter(Boolean)
  if (names.every((name) => MODEL_NAME.test(name))) return new Set(names)
  throw new Error(
    `Line ${lineNumber} needs * or models' names between commas after models=, with no versions.`,
  )
}

/**
 * The models that a token's scope names, or undefined for all. OAuth's `scope` is words between spaces; some issuers
 * call it `scp`, and some make it an array.
 */
export function modelsInScope({ scope, scp }: Record<string, unknown>): Caller['models'] {
  const names = [scope, scp]
    .flat()
    .flatMap((words) => (typeof words === 'string' ? words.split(/[\s,]+/) : []))
    .map((word) => word.toLowerCase())
    .filter((word) => word.startsWith(SCOPE_PREFIX))
    .map((word) => word.slice(SCOPE_PREFIX.length))
  return names.length > 0 && !names.includes(ALL) ? new Set(names) : undefined
}

/** Lines of `CALLER models=A,B`, where the caller is named as in the log, or is `*`. */
export function parseModelAccess(text: string): Map<string, Caller['models']> {
  const access = new Map<string, Caller['models']>()
  for (const { number, subject, hasList, models } of accessLines(text)) {
    if (!hasList || !/^(\*$|anonymous$|(token|jwt|mesh|cert):)/.test(subject)) {
      throw new Error(
        `Line ${number} is not a caller as the log names it, such as mesh:NAME, a space and models=A,B, in UTF-8.`,
      )
    }
    if (access.has(subject)) throw new Error(`Line ${number} repeats a caller.`)
    access.set(subject, models)
  }
  return access
}

/**
 * Gives a function that narrows a caller to what the file allows. A caller with no rule in the file or in its token
 * gets no model.
 */
export async function openModelAccess(path: string, reloader: Reloader): Promise<(caller: Caller) => Caller> {
  let access: Map<string, Caller['models']>
  await reloader.follow('model access', [path], ([content]) => {
    access = parseModelAccess(content.toString())
  })
  return ({ name, models: own }) => {
    if (!access.has(name)) return { name, models: own ?? (access.has(ALL) ? access.get(ALL) : new Set()) }
    const listed = access.get(name)
    const both = own && listed && new Set([...own].filter((model) => listed.has(model)))
    return { name, models: both ?? own ?? listed }
  }
}
