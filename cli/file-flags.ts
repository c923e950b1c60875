// The flags that say how to read an ambiguous file, for every command that reads users' files.

import { type Command, InvalidArgumentError, Option } from 'commander'
import { parseNumber } from './flag-values.js'

export function addFileFlags(command: Command): Command {
  return command
    .addOption(
      new Option('--decimal <mark>', "a table's decimal mark, for numbers such as 1,234").choices([
        'point',
        'comma',
      ]),
    )
    .option(
      '--encoding <name>',
      'the encoding of a text file that has no byte-order mark (default: utf-8)',
      parseEncoding,
    )
    .option('--no-header', "a table's first row is data, and its columns are in the model's order")
    .option('--sheet <name>', 'the sheet to read from a workbook')
    .option('--array <name>', 'the array to read from an .npz')
    .addOption(
      new Option(
        '--transparency <as>',
        'lay an image on black or white, or draw whatever is opaque in white on black',
      ).choices(['black', 'white', 'ink']),
    )
    .option('--white-level <value>', 'values are pixels, from 0 for black to this for white', parseWhiteLevel)
}

function parseEncoding(label: string): string {
  try {
    return new TextDecoder(label).encoding
  } catch {
    throw new InvalidArgumentError('Give an encoding such as windows-1252, shift_jis or utf-16le.')
  }
}

function parseWhiteLevel(text: string): number {
  const level = parseNumber(text)
  if (level > 0) return level
  throw new InvalidArgumentError('Give a number above 0, such as 1, 255 or 4095.')
}
