// A text as Hugging Face's tokens, cut and padded to one length, as `truncation=True, padding='max_length'` does.

import { Tokenizer } from '@huggingface/tokenizers'
import { messageOf, VeilError } from '../errors.js'
import type { TextPreparation } from './file.js'

/** Tokenising more would take seconds. */
export const MAX_TEXT_LENGTH = 2 ** 20
/** Of a long text, this many characters for each token are tried first. Prose has about five. */
const TRIED_CHARACTERS = 32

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
      this.tokenizer = new Tokenizer(JSON.parse(new TextDecoder().decode(json)), {})
      const framed: number[] = this.tokenizer.encode('a').ids
      const own = this.idsOf('a')
      const start = framed.findIndex((_, at) => own.every((id, offset) => framed[at + offset] === id))
      this.before = framed.slice(0, start)
      this.after = framed.slice(start + own.length)
    } catch (cause) {
      const message = `The tokenizer is not a tokenizer.json of Hugging Face's: ${messageOf(cause)}`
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
    const tried = TRIED_CHARACTERS * maxTokens
    // Words that end before a space get the same tokens whatever follows.
    const head = text.length > tried ? this.idsOf(text.slice(0, text.lastIndexOf(' ', tried) + 1)) : []
    const own = head.length > 2 * room ? head : this.idsOf(text)
    const framed = [...this.before, ...own.slice(0, room), ...this.after]
    const ids = new Int32Array(maxTokens).fill(padId)
    ids.set(framed)
    return { ids, length: framed.length, truncated: own.length > room }
  }

  private idsOf(text: string): number[] {
    return this.tokenizer.encode(text, { add_special_tokens: false }).ids
  }
}
