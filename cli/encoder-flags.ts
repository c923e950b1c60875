// The flags of `veil compile` that put a public encoder before a model.

import { type Command, InvalidArgumentError, Option } from 'commander'
import { INTERPOLATIONS, POOLINGS } from '../common/encoder/file.js'
import { refusal } from '../common/errors.js'
import type { EncoderOptions } from '../compiler/encoder/build.js'
import { ONE_SIGMA_BEFORE_ENCODER } from '../compiler/settings.js'
import { parseCount, parseNumber } from './flag-values.js'
import type { NoiseFlags } from './noise-flags.js'

export interface EncoderFlags extends Omit<EncoderOptions, 'until'> {
  readonly encoder?: string
  readonly publicUntil?: string
}

/** Each asks for an encoder. With only the last five, it has no weights, and just prepares photographs. */
const ENCODING = [
  'encoder',
  'publicUntil',
  'tokenizer',
  'resize',
  'crop',
  'interpolation',
  'mean',
  'std',
] as const

export function addEncoderFlags(command: Command): Command {
  return command
    .option('--encoder <file.onnx>', 'a public network that runs on the device, before the model')
    .addOption(new Option('--pooling <how>', "how the encoder's tokens become one vector").choices(POOLINGS))
    .option('--normalize', "scale the encoder's output to length 1")
    .option('--public-until <tensor>', 'cut the model here, and publish what comes before as its encoder')
    .option(
      '--tokenizer <tokenizer.json>',
      "a text model's Hugging Face tokenizer; without --encoder or --public-until, only the embeddings become public",
    )
    .option('--max-tokens <count>', 'every text is cut or padded to this many', parseCount)
    .option('--resize <size>', "resize a photograph's shorter side to this, or give HEIGHT,WIDTH", parseSides)
    .option('--crop <size>', 'then keep its centre: one size, or HEIGHT,WIDTH', parseSides)
    .addOption(
      new Option('--interpolation <filter>', 'for --resize (default: bilinear)').choices(INTERPOLATIONS),
    )
    .option('--mean <r,g,b>', 'subtract this from pixels of 0 to 1', parseChannels)
    .option('--std <r,g,b>', 'then divide them by this', parseChannels)
}

function parseSides(text: string): number[] {
  const sides = text.split(/[,x]/).map(parseCount)
  if (sides.length > 2) throw new InvalidArgumentError('Give one size, or a height and a width.')
  return sides
}

function parseChannels(text: string): number[] {
  return text.split(',').map(parseNumber)
}

/** Whether the flags ask for an encoder. Throws for a flag that would have no effect. */
export function wantsEncoder(flags: EncoderFlags & NoiseFlags & { readonly pixelRange?: unknown }): boolean {
  if (flags.encoder === undefined && (flags.pooling || flags.normalize))
    throw refusal('--pooling and --normalize apply to the output of an --encoder.')
  if (flags.maxTokens !== undefined && flags.tokenizer === undefined)
    throw refusal('--max-tokens needs --tokenizer.')
  if (ENCODING.every((flag) => flags[flag] === undefined)) return false
  if (flags.pixelRange)
    throw refusal("An encoder's pixels are scaled by --mean and --std, not by --pixel-range.")
  if (flags.tokenizer !== undefined) refuseNoiseOnText(flags)
  if (typeof flags.sigma === 'object') throw refusal(ONE_SIGMA_BEFORE_ENCODER)
  return true
}

function refuseNoiseOnText({ sigma, uniform }: NoiseFlags): void {
  if ((sigma ?? uniform) === undefined) return
  throw refusal(
    `${sigma === undefined ? '--uniform' : '--sigma'} would certify nothing of use: noise cannot be added to words, and a radius ` +
      'around an embedding is far smaller than the step to any other text. Leave it out.',
  )
}
