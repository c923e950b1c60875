// Models are trained with the Rust build of Hugging Face's tokenizers, and the JavaScript build reads a few steps of a
// tokenizer.json differently. This file rewrites those steps into ones on which the two builds agree.

interface Step {
  readonly type: string
  readonly lowercase?: boolean
  readonly handle_chinese_chars?: boolean
  readonly normalizers?: Step[]
  readonly pretokenizers?: Step[]
}

/** Rust lowercases one letter at a time, so it never writes a word's final ς. */
const PLAIN_SIGMA = { type: 'Replace', pattern: { String: 'Σ' }, content: 'σ' }
/** JavaScript puts spaces only around ideographs of one UTF-16 unit. Rust also does so for these. */
const RARE_IDEOGRAPHS = {
  type: 'Replace',
  pattern: { Regex: '[\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]' },
  content: ' $& ',
}
/** JavaScript's own `\w` is ASCII, and its `\s` is not Unicode's. */
const WORD = '\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\u200c\u200d'
const WORD_PATTERNS: Record<string, string | undefined> = {
  Whitespace: `[${WORD}]+|[^${WORD}\\p{White_Space}]+`,
  WhitespaceSplit: '\\P{White_Space}+',
}

export function asInRust(json: { normalizer?: Step | null; pre_tokenizer?: Step | null }): object {
  const { normalizer, pre_tokenizer: splitter } = json
  return {
    ...json,
    normalizer: normalizer && normalizerOf(normalizer),
    pre_tokenizer: splitter && splitterOf(splitter),
  }
}

function normalizerOf(step: Step): object {
  const before = [
    ...(step.type === 'Lowercase' || step.lowercase ? [PLAIN_SIGMA] : []),
    ...(step.handle_chinese_chars ? [RARE_IDEOGRAPHS] : []),
  ]
  return { type: 'Sequence', normalizers: step.normalizers?.map(normalizerOf) ?? [...before, step] }
}

function splitterOf(step: Step): object {
  if (step.pretokenizers) return { ...step, pretokenizers: step.pretokenizers.map(splitterOf) }
  const Regex = WORD_PATTERNS[step.type]
  return Regex ? { type: 'Split', pattern: { Regex }, invert: true } : step
}
