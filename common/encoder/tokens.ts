// A text as Hugging Face's tokens, cut and padded to one length, as `truncation=True, padding='max_length'` does.

import { Tokenizer } from '@huggingface/tokenizers'
import { messageOf, VeilError } from '../errors.js'
import type { TextPreparation } from './file.js'
import { asInRust } from './tokenizer-steps.js'

/** Version 2.0 writes its special tokens in a form that the JavaScript library does not know. */
const FILE_VERSION = '1.0'
/** Tokenising more would take seconds. */
export const MAX_TEXT_LENGTH = 2 ** 20
/** This many characters are read for each token, which is enough unless they are mostly blank. Prose has about five. */
const READ_CHARACTERS = 16
/** WordPiece gives up on a longer word, so cutting one changes nothing. */
const LONGEST_WORD = 100
const FILLER = 'It was not here when I came to look for it again. '

export interface Tokens {
  readonly ids: Int32Array
  /** How many of them are not padding. */
  readonly length: number
  readonly truncated: boolean
}

export class TextTokenizer {
  private readonly tokenizer: Tokenizer
  /** The special tokens that go before and after every text. */
  private readonly before: readonly number[]
  private readonly after: readonly number[]

  /** `json` is a tokenizer.json. */
  constructor(json: Uint8Array) {
    try {
      const { version = FILE_VERSION, ...steps } = JSON.parse(new TextDecoder().decode(json))
      if (version !== FILE_VERSION)
        throw new Error(
          `it has version ${JSON.stringify(version)}. Use the model's own file, or save it with tokenizers before 1.0.`,
        )
      this.tokenizer = new Tokenizer(asInRust(steps), {})
      const framed: number[] = this.tokenizer.encode('a').ids
      const own = this.idsOf('a')
      const start = framed.findIndex((_, at) => own.every((id, offset) => framed[at + offset] === id))
      this.before = framed.slice(0, start)
      this.after = framed.slice(start + own.length)
    } catch (cause) {
      const message = `The tokenizer is not a tokenizer.json of Hugging Face's version ${FILE_VERSION}: ${messageOf(cause)}`
      throw new VeilError('INVALID_ARGUMENT', message, { cause })
    }
  }

  get specialCount(): number {
    return this.before.length + this.after.length
  }

  idOf(token: string): number | undefined {
    return this.tokenizer.token_to_id(token)
  }

  get lastId(): number {
    return [...this.tokenizer.get_vocab().values()].reduce((last, id) => Math.max(last, id))
  }

  tokenize(text: string, { maxTokens, padId }: TextPreparation): Tokens {
    if (text.length > MAX_TEXT_LENGTH)
      throw new VeilError('INVALID_ARGUMENT', `The text is longer than ${MAX_TEXT_LENGTH} characters.`)
    const room = maxTokens - this.specialCount
    const length = READ_CHARACTERS * maxTokens
    const start = startOf(text, length)
    const first = this.idsOf(start)
    // Every text costs about the same, so that the moment of sending does not tell its length.
    this.idsOf(''.padEnd(length - start.length, FILLER))
    const own = start === text || first.length > 2 * room ? first : this.idsOf(text)
    const framed = [...this.before, ...own.slice(0, room), ...this.after]
    const ids = new Int32Array(maxTokens).fill(padId)
    ids.set(framed)
    return { ids, length: framed.length, truncated: own.length > room }
  }

  private idsOf(text: string): number[] {
    return this.tokenizer.encode(text, { add_special_tokens: false }).ids
  }
}

/** At most `length` characters, and if it can, up to a space: words get the same tokens whatever follows that. */
function startOf(text: string, length: number): string {
  if (text.length <= length) return text
  const space = text.lastIndexOf(' ', length)
  return text.slice(0, length - space > LONGEST_WORD + 1 ? length : Math.max(0, space))
}
