// `encoder.veil`: the public first part of a model, which an app runs on the device. It holds, end to end, 8 bytes of
// signature, the lengths of the next two parts as little-endian 32-bit numbers, the terms as JSON, Hugging Face's
// tokenizer.json (empty unless the input is text), and an ONNX graph with its weights.

import * as z from 'zod'
import { sha256Large } from '#platform/digests'
import { hex, utf8, viewOf } from '../bytes.js'
import { refuse, VeilError } from '../errors.js'
import { type EncoderRef, featureCount, MAX_FEATURES, type ModelDescription } from '../models/description.js'
import { parseStored } from '../stored.js'

export const ENCODER_FILE = 'encoder.veil'
export const ENCODER_FORMAT = 1
export const INTERPOLATIONS = ['nearest', 'bilinear', 'bicubic', 'lanczos'] as const
export const POOLINGS = ['mean', 'first'] as const
/** What a text encoder's graph may take, under Hugging Face's names. Any other graph has one input. */
export const TOKEN_INPUTS = ['input_ids', 'attention_mask', 'token_type_ids', 'position_ids'] as const
export const MAX_TOKENS = 8192
export const MAX_SIDE = 4096

const SIGNATURE = 'VEIL-ENC'
const HEADER_BYTES = SIGNATURE.length + 8

const count = z.int().positive()
const side = count.max(MAX_SIDE)
const shape = z
  .array(count)
  .min(1)
  .max(3)
  .refine((sizes) => featureCount(sizes) <= MAX_FEATURES)
const perChannel = z.array(z.number()).min(1).max(3)

const preparation = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('text'), maxTokens: count.max(MAX_TOKENS), padId: z.int().min(0) }),
  z.object({
    kind: z.literal('image'),
    /** Channels, and the height and width of the centre crop. */
    shape: z.tuple([z.literal([1, 3]), side, side]),
    /** The shorter side, or the height and width. Empty where the photograph is only cropped. */
    resize: z.array(side).max(2),
    interpolation: z.enum(INTERPOLATIONS),
    mean: perChannel,
    std: perChannel,
    channelsLast: z.boolean(),
  }),
  z.object({ kind: z.literal('values'), shape }),
])

const terms = z.object({
  formatVersion: z.literal(ENCODER_FORMAT),
  input: preparation,
  /** The graph's fixed batch size. A single input is repeated to fill it. */
  batch: count,
  /** How an output of tokens × width is reduced to one row. Padding is left out. */
  pooling: z.enum(POOLINGS).optional(),
  /** Whether the output is then scaled to length 1. */
  normalize: z.boolean(),
  /** Whether each token's row ends in its padding mask, for a server that runs the text's attention or pooling. */
  sendsMask: z.literal(true).optional(),
  outputShape: shape,
})

export type Preparation = z.infer<typeof preparation>
export type TextPreparation = Extract<Preparation, { kind: 'text' }>
export type ImagePreparation = Extract<Preparation, { kind: 'image' }>
export type EncoderTerms = z.infer<typeof terms>

/**
 * Whether values of any scale are taken. An image with a mean or deviation must have pixels from 0 to 1; one without
 * may be a spectrogram or the like.
 */
export function takesAnyScale(input: Preparation): boolean {
  return (
    input.kind !== 'image' || (input.mean.every((mean) => mean === 0) && input.std.every((std) => std === 1))
  )
}

export interface EncoderParts {
  readonly terms: EncoderTerms
  readonly tokenizer: Uint8Array
  readonly graph: Uint8Array
}

export function packEncoder({ terms: given, tokenizer, graph }: EncoderParts): Uint8Array<ArrayBuffer> {
  // Parsing puts the keys in the schema's order, so equal terms give equal bytes.
  const json = utf8(JSON.stringify(terms.parse(given)))
  const file = new Uint8Array(HEADER_BYTES + json.length + tokenizer.length + graph.length)
  const view = viewOf(file)
  file.set(utf8(SIGNATURE))
  view.setUint32(SIGNATURE.length, json.length, true)
  view.setUint32(SIGNATURE.length + 4, tokenizer.length, true)
  file.set(json, HEADER_BYTES)
  file.set(tokenizer, HEADER_BYTES + json.length)
  file.set(graph, file.length - graph.length)
  return file
}

/** Splits an encoder file into its parts, which are views of `file`. `title` names the file in errors. */
export function unpackEncoder(file: Uint8Array, title: string): EncoderParts {
  const textOf = (start: number, end: number): string => new TextDecoder().decode(file.subarray(start, end))
  if (file.length < HEADER_BYTES || textOf(0, SIGNATURE.length) !== SIGNATURE) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${title} is not an ${ENCODER_FILE}. Give the file that veil compile wrote into the model's folder.`,
    )
  }
  const view = viewOf(file)
  const tokenizerStart = HEADER_BYTES + view.getUint32(SIGNATURE.length, true)
  const graphStart = tokenizerStart + view.getUint32(SIGNATURE.length + 4, true)
  const found = parseStored(textOf(HEADER_BYTES, tokenizerStart), terms, ENCODER_FORMAT, title)
  if (!found || graphStart >= file.length)
    throw new VeilError('INVALID_ARGUMENT', `${title} is damaged or cut short.`)
  return {
    terms: found,
    tokenizer: file.subarray(tokenizerStart, graphStart),
    graph: file.subarray(graphStart),
  }
}

/**
 * The digest and input kind by which a model's description names this file.
 */
export async function refOf(file: Uint8Array, { input }: EncoderTerms): Promise<EncoderRef> {
  return { digest: hex(await sha256Large(file)), kind: input.kind }
}

export interface IdentifiedEncoder {
  readonly title: string
  readonly terms: EncoderTerms
  readonly ref: EncoderRef
}

export async function identifyEncoder(file: Uint8Array, title: string): Promise<IdentifiedEncoder> {
  const found = unpackEncoder(file, title).terms
  return { title, terms: found, ref: await refOf(file, found) }
}

/** Throws unless `given` is the encoder that the model was compiled with, or both are absent. */
export function assertEncoderOf(
  { name, version, input }: ModelDescription,
  given: IdentifiedEncoder | undefined,
): void {
  const wanted = input.encoder
  if (!given) {
    if (wanted)
      refuse(`${name} needs its encoder. Give its owner's ${ENCODER_FILE} with { encoder } or --encoder.`)
    return
  }
  if (!wanted) refuse(`Version ${version} of ${name} takes no encoder.`)
  if (wanted?.digest !== given.ref.digest) {
    refuse(
      `${given.title} is not the one that version ${version} of ${name} was compiled with: its SHA-256 is ` +
        `${given.ref.digest}, and the model needs ${wanted?.digest}. Get that ${ENCODER_FILE} from the model's owner.`,
    )
  }
  if (wanted?.kind !== given.ref.kind || featureCount(input.shape) !== featureCount(given.terms.outputShape))
    throw new VeilError('BAD_RESPONSE', `The description of ${name} does not fit the encoder that it names.`)
}
