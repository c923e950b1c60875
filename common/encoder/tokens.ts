// A text as Hugging Face's tokens, cut and padded to one length, as `truncation=True, padding='max_length'` does.

import { Tokenizer } from '@huggingface/tokenizers'
import { messageOf, VeilError } from '../errors.js'
import type { TextPreparation } from './file.js'
import { asInRust } from './tokenizer-steps.js'

/** Version 2.0 writes its special tokens in a form that the JavaScript library does not know. */
const FILE_VERSION = '1.0'
/** In characters. Tokenizing a longer text would take seconds. */
export const MAX_TEXT_LENGTH = 2 ** 20
/** How many characters of a text are read at first, for each token that fits. Prose has about five to a token. */
const READ_CHARACTERS = 16
/** WordPiece gives up on a longer word, so cutting one changes nothing. */
const LONGEST_WORD = 100
const FILLER = 'It was not here when I came to look for it again. '

export interface Tokens {
  readonly ids: Int32Array
  /** How many of the ids are not padding. */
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
    // Tokenizes filler up to a fixed length, so that the time of sending does not reveal the text's length.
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

/**
 * The first `length` characters at most, cut at a space if there is one near, so that the last word keeps its tokens.
 */
function startOf(text: string, length: number): string {
  if (text.length <= length) return text
  const space = text.lastIndexOf(' ', length)
  return text.slice(0, length - space > LONGEST_WORD + 1 ? length : Math.max(0, space))
}
