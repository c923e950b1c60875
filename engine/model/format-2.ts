// Format 2 stores each plan's program. The version is a digest of the stored bytes, but for the name and the date.
// Format 3 has the same files. It marks a model whose input or result is larger than a reader of format 2 allows.
//
//   model.json      what clients may know: the model's terms, and each plan's
//   programs.json   each plan's program, the owner's network and the compiled one
//   arrays.gz       the weights and other arrays that those name

import { createHash, type Hash } from 'node:crypto'
import { z } from 'zod'
import { sha256 } from '../../common/key-sets.js'
import {
  DESCRIPTION_FILE,
  inBulk,
  type PhoenixDescription,
  parseDescription,
} from '../../common/models/description.js'
import { programSchema } from '../program/program.js'
import { arrayReviver } from './arrays.js'
import { type ModelFolder, sortedJson } from './folder.js'
import { type Plan, type StoredModel, withBulk } from './model.js'

export const PROGRAMS_FILE = 'programs.json'
export const ARRAYS_FILE = 'arrays.gz'
const DIGESTED_FILES = [PROGRAMS_FILE, ARRAYS_FILE]

const storedPlans = z.array(z.looseObject({ names: z.array(z.string()).min(1) })).min(1)
const storedProgram = programSchema.extend({ range: z.number().optional() })
const storedPrograms = z.object({
  programs: z.array(storedProgram.extend({ bulk: storedProgram.optional() })),
  original: z.array(z.object({ function: z.object({ kind: z.string() }).optional() })),
  /** Whether each activation's range is guarded or proven. Absent in models from release 0.2, where it is neither. */
  checksRanges: z.boolean().optional(),
})

export async function readFormat2(
  folder: ModelFolder,
  stored: Record<string, unknown>,
): Promise<StoredModel> {
  const { name, version, createdAt, ...terms } = stored
  const digested = await Promise.all(DIGESTED_FILES.map((file) => folder.bytes(file)))
  folder.assertVersion(version, digestOf(terms, digested))

  const { plans: planTerms } = await folder.json(DESCRIPTION_FILE, z.object({ plans: storedPlans }))
  const { programs, original, checksRanges } = await readPrograms(folder, storedPrograms)
  if (programs.length !== planTerms.length)
    throw new Error(`${PROGRAMS_FILE} does not have a program for each plan`)
  // The plans are stored in the order in which clients prefer them.
  const names = [...new Set(planTerms.flatMap((each) => each.names))]

  const isUnguarded = !checksRanges && original.some((node) => node.function?.kind === 'formula')

  const plans = names.map((plan): Plan => {
    const position = planTerms.findIndex((each) => each.names.includes(plan))
    const { bulk, ...single } = programs[position]
    const description = parseDescription({
      ...stored,
      ...planTerms[position],
      plan,
      plans: names,
      ...(isUnguarded && { isUnguarded }),
    }) as PhoenixDescription
    const bulkDescription = inBulk(description)
    if (Boolean(bulk) !== Boolean(bulkDescription))
      throw new Error(`${PROGRAMS_FILE} does not match its ${plan} plan`)
    return withBulk(planFrom(description, single), bulk && bulkDescription && planFrom(bulkDescription, bulk))
  })
  return { description: plans[0].description, plans }
}

/** Reads what `schema` describes from the file of programs and networks, with the arrays revived. */
export function readPrograms<Content>(folder: ModelFolder, schema: z.ZodType<Content>): Promise<Content> {
  return folder.json(PROGRAMS_FILE, schema, async () =>
    arrayReviver(await folder.bytes(ARRAYS_FILE), folder.isShared),
  )
}

function planFrom(
  description: PhoenixDescription,
  { range, ...program }: z.infer<typeof storedProgram>,
): Plan {
  return { description, program, ...(range !== undefined && { range }) }
}

export function digestOf(terms: object, files: readonly (string | Uint8Array)[]): Hash {
  return createHash('sha256').update([sortedJson(terms), ...files].map(sha256).join())
}
