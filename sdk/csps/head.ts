// A head: the small ONNX network that stays with the client, with the settings that it was trained with. Those settings
// decide the binding, and not the server's description, so that a server cannot downgrade a client from `phase` to
// `unit`.

import * as z from 'zod'
import { readOnnxFile } from '#device/files'
import { checkSignature } from '../../common/csps/signature.js'
import { VeilError } from '../../common/errors.js'
import { assertUsable } from '../../common/models/consistency.js'
import { type CspsDescription, cspsTerms, type ModelDescription } from '../../common/models/description.js'
import { withPixelsAtEnds } from '../../common/models/pixels.js'
import { decodeModel, type OnnxFile, recordOf } from '../../common/onnx/protobuf.js'
import { parseStored } from '../../common/stored.js'

const HEAD_FORMAT_VERSION = 1
const METADATA_KEY = 'veil'

const metadata = cspsTerms.extend({ model: z.string().max(64) })

export interface Head {
  /** Names the head in errors. */
  readonly title: string
  readonly terms: z.infer<typeof metadata>
  readonly file: OnnxFile
}

async function fileOf(source: string | Uint8Array, title: string): Promise<OnnxFile> {
  if (typeof source === 'string') return readOnnxFile(source)
  if (!(source instanceof Uint8Array)) {
    throw new VeilError('INVALID_ARGUMENT', "A CSPS model needs its `head`: an ONNX file's path or bytes.")
  }
  return { bytes: source, model: decodeModel(source, title), externalData: new Map() }
}

export async function readHead(source: string | Uint8Array): Promise<Head> {
  const title = typeof source === 'string' ? `The head ${source}` : 'The head'
  const file = await fileOf(source, title)
  const text = recordOf(file.model.metadataProps)[METADATA_KEY] ?? ''
  const terms = parseStored(text, metadata, HEAD_FORMAT_VERSION, title)
  if (!terms) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${title} has no valid "${METADATA_KEY}" metadata. Give the head that training wrote with the model.`,
    )
  }
  checkSignature(file.model, title, { input: terms.outputShape, output: [terms.labels.length] })
  return { title, terms, file }
}

/**
 * Throws for a head with the leaky `unit` binding, unless `acceptLeak` is exactly `true`. The text "false" must not
 * pass.
 */
export function refuseLeak({ title, terms }: Head, acceptLeak: boolean | undefined): void {
  if (terms.binding === 'phase' || acceptLeak === true) return
  throw new VeilError(
    'INVALID_ARGUMENT',
    `${title} uses the ${terms.binding} binding, under which the server can read most of each input. ` +
      'Use a model with the phase binding, or accept that with { acceptLeak: true } or --accept-leak.',
  )
}

export function mismatch({ title, terms }: Head, cause: string): VeilError {
  return new VeilError(
    'INVALID_ARGUMENT',
    `${title} is for version ${terms.version} of ${terms.model}. ${cause}`,
  )
}

/**
 * Gives the served model's description, with the head's settings in place of the server's. Throws if the head was not
 * trained with that model.
 */
export function pairWith(head: Head, served: ModelDescription): CspsDescription {
  if (served.scheme !== 'csps') throw mismatch(head, `${served.name} is a ${served.scheme} model.`)
  const { model: _, ...terms } = head.terms
  if (served.version !== terms.version) throw mismatch(head, `${served.name} is version ${served.version}.`)

  const description = { ...served, ...terms, input: withPixelsAtEnds(terms.input) }
  const [ours, theirs] = [description, served].map(
    ({ binding, input, outputShape }) =>
      `${binding} binding from ${input.shape.join(' × ')} to ${outputShape.join(' × ')}`,
  )
  if (ours !== theirs) {
    throw new VeilError(
      'BAD_RESPONSE',
      `${served.name} is described with ${theirs}, and its head has ${ours}.`,
    )
  }
  assertUsable(description, 'INVALID_ARGUMENT')
  return description
}
