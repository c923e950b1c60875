// What an encoder takes, from its graph's inputs and the owner's options.

import { readFile } from 'node:fs/promises'
import {
  type ImagePreparation,
  MAX_SIDE,
  MAX_TOKENS,
  type Preparation,
  TOKEN_INPUTS,
} from '../../common/encoder/file.js'
import { TextTokenizer } from '../../common/encoder/tokens.js'
import { featureCount, MAX_FEATURES } from '../../common/models/description.js'
import { DataType, type OnnxValue, shapeOf } from '../../common/onnx/protobuf.js'
import { demand } from '../settings.js'

export interface PreparationOptions {
  /** The path of a tokenizer.json. */
  readonly tokenizer?: string
  readonly maxTokens?: number
  /** The shorter side, or the height and width. */
  readonly resize?: readonly number[]
  /** One size for both sides, or the height and width. */
  readonly crop?: readonly number[]
  readonly interpolation?: ImagePreparation['interpolation']
  readonly mean?: readonly number[]
  readonly std?: readonly number[]
}

export interface EncoderInput {
  readonly input: Preparation
  readonly batch: number
  readonly tokenizer: Uint8Array
  /** For each of the graph's inputs, its name in the encoder. */
  readonly roles: ReadonlyMap<string, string>
  /** The greatest id that the tokenizer can give. */
  readonly lastId?: number
}

/** The length for a graph that takes any, unless the tokenizer states one. It is sentence-transformers' most common. */
const DEFAULT_MAX_TOKENS = 128
const PAD_TOKENS = ['[PAD]', '<pad>']
const TOKEN_TYPES: readonly number[] = [DataType.int64, DataType.int32, DataType.float32]
/** The first that matches an input's name says what it is. */
const ROLES: [RegExp, (typeof TOKEN_INPUTS)[number]][] = [
  [/mask/i, 'attention_mask'],
  [/type|segment/i, 'token_type_ids'],
  [/position/i, 'position_ids'],
]

export const roleOf = (name: string): string =>
  ROLES.find(([pattern]) => pattern.test(name))?.[1] ?? 'input_ids'

export const typeOf = (value: OnnxValue): number => value.type?.tensorType?.elemType ?? 0

export async function encoderInputOf(
  inputs: readonly OnnxValue[],
  options: PreparationOptions,
): Promise<EncoderInput> {
  demand(inputs.length > 0, "The encoder's output does not depend on its input.")
  const [batch = 0, ...sizes] = shapeOf(inputs[0])
  const { tokenizer, maxTokens, resize, crop, interpolation, mean, std } = options
  const hasImageOptions = [resize, crop, interpolation, mean, std].some(Boolean)
  if (tokenizer !== undefined) {
    demand(!hasImageOptions, '--tokenizer is for text, and --resize, --crop, --mean and the like for images.')
    return { ...(await textInputOf(inputs, tokenizer, maxTokens)), batch: batch || 1 }
  }
  demand(maxTokens === undefined, '--max-tokens needs --tokenizer.')
  demand(
    inputs.length === 1 && typeOf(inputs[0]) === DataType.float32,
    `The encoder takes ${namesOf(inputs)}. For text, give its tokenizer.json with --tokenizer. ` +
      'Any other encoder must have one input, of float32.',
  )
  const shown = `The encoder's input is [${[batch, ...sizes].map((size) => size || '?')}]`
  const isChannels = (size: number): boolean => size === 1 || size === 3
  const channelsLast = sizes.length === 3 && isChannels(sizes[2]) && !isChannels(sizes[0])
  // Hugging Face's exports leave the channels open too.
  const isImage = sizes.length === 3 && (channelsLast || isChannels(sizes[0] || 3))
  const common = {
    batch: batch || 1,
    tokenizer: new Uint8Array(),
    roles: new Map([[inputs[0].name, 'input']]),
  }
  if (isImage) return { ...common, input: imagePreparation(sizes, channelsLast, options) }
  demand(
    !hasImageOptions,
    `${shown}, which is no image, so --resize, --crop, --mean and the like do not apply.`,
  )
  demand(
    sizes.length >= 1 && sizes.length <= 3 && !sizes.includes(0) && featureCount(sizes) <= MAX_FEATURES,
    `${shown}, and Veil needs a batch and then one to three fixed sizes, of at most ${MAX_FEATURES} values.`,
  )
  return { ...common, input: { kind: 'values', shape: sizes } }
}

const namesOf = (inputs: readonly OnnxValue[]): string =>
  inputs.map(({ name }) => JSON.stringify(name)).join(', ')

async function textInputOf(
  inputs: readonly OnnxValue[],
  path: string,
  asked: number | undefined,
): Promise<Omit<EncoderInput, 'batch'>> {
  const roles = new Map(inputs.map(({ name }) => [name, roleOf(name)]))
  const distinct = new Set(roles.values())
  demand(
    distinct.size === inputs.length &&
      distinct.has('input_ids') &&
      inputs.every((input) => TOKEN_TYPES.includes(typeOf(input)) && shapeOf(input).length === 2),
    `The encoder takes ${namesOf(inputs)}. With --tokenizer its inputs must be of batch × tokens, and named as ` +
      `Hugging Face does: ${TOKEN_INPUTS.join(', ')}. Export it with input_names.`,
  )
  const file = await readFile(path)
  const tokens = new TextTokenizer(file)
  const json = JSON.parse(new TextDecoder().decode(file))
  demand(
    [json.padding, json.truncation].every((rule) => rule?.direction !== 'Left'),
    `${path} pads or cuts texts on the left, and Veil does both on the right.`,
  )
  const fixed = shapeOf(inputs[0])[1]
  const maxTokens: number = asked ?? (fixed || json.truncation?.max_length || DEFAULT_MAX_TOKENS)
  demand(
    !fixed || fixed === maxTokens,
    `The encoder was exported for ${fixed} tokens, and --max-tokens is ${maxTokens}.`,
  )
  demand(
    maxTokens > tokens.specialCount && maxTokens <= MAX_TOKENS,
    `--max-tokens must be from ${tokens.specialCount + 1} to ${MAX_TOKENS}, and is ${maxTokens}.`,
  )
  const padId = json.padding?.pad_id ?? PAD_TOKENS.flatMap((token) => tokens.idOf(token) ?? [])[0] ?? 0
  // A tokenizer is saved with the lengths of its last call. The encoder's own settings replace them.
  const tokenizer = new TextEncoder().encode(JSON.stringify({ ...json, truncation: null, padding: null }))
  return { input: { kind: 'text', maxTokens, padId }, tokenizer, roles, lastId: tokens.lastId }
}

function imagePreparation(
  sizes: readonly number[],
  channelsLast: boolean,
  { resize, crop, interpolation = 'bilinear', mean = [0], std = [1] }: PreparationOptions,
): ImagePreparation {
  const [declaredChannels, ...declared] = channelsLast ? [sizes[2], sizes[0], sizes[1]] : sizes
  const channels = declaredChannels === 1 ? 1 : 3
  const both = (sides: readonly number[]): number[] => [sides[0], sides.at(-1) as number]
  const asked = crop ?? (resize?.length === 2 || declared.includes(0) ? resize : undefined)
  const [height, width] = both(asked ?? declared)
  demand(height > 0 && width > 0, 'The encoder takes images of any size. Give --resize, --crop or both.')
  demand(
    declared.every((side, axis) => side === 0 || side === [height, width][axis]),
    `The encoder takes images of ${declared.join(' × ')}, and ${crop ? '--crop' : '--resize'} gives ${height} × ${width}.`,
  )
  demand(
    Math.max(height, width, ...(resize ?? [])) <= MAX_SIDE,
    `An image's sides may be resized and cropped to at most ${MAX_SIDE}.`,
  )
  demand(
    [mean, std].every(({ length }) => length === 1 || length === channels) && std.every((each) => each > 0),
    `--mean and --std each take one number, or one for each of the ${channels} channels, and --std must be above 0.`,
  )
  return {
    kind: 'image',
    shape: [channels, height, width],
    resize: [...(resize ?? (crop ? [] : [height, width]))],
    interpolation,
    mean: [...mean],
    std: [...std],
    channelsLast,
  }
}
