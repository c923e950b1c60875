// Runs an `encoder.veil` on the calling thread, in two steps: `prepare` brings a raw input to the graph's fixed size,
// and `run` encodes it. Inputs go through the graph one at a time, since with dynamic quantisation the inputs of a
// batch would change each other's outputs.

import { refuse, VeilError } from '../errors.js'
import { featureCount } from '../models/description.js'
import { withExternalWeights } from '../onnx/external-weights.js'
import { type GraphSession, openGraph } from '../onnx/runtime.js'
import { blankOf, feedsOf, type Prepared } from './feeds.js'
import { type EncoderTerms, type Preparation, takesAnyScale, unpackEncoder } from './file.js'
import { withMask } from './mask.js'
import { withMaskAsCast } from './mask-type.js'
import { type Photograph, preparePixels } from './photograph.js'
import { TextTokenizer } from './tokens.js'

/** An image encoder also takes pixels that are already prepared. */
export type RawInput = string | Float32Array | Photograph

export interface Encoding {
  readonly values: Float32Array
  /** For a text: whether its end was cut off. */
  readonly truncated?: boolean
}

const FORMS = {
  text: 'a text, as a string',
  image: "a photograph's decoded pixels, as { data, width, height, channels }",
  values: 'a Float32Array or a list of numbers',
}
/** As in `torch.nn.functional.normalize`. */
const LEAST_NORM = 1e-12

export class Encoder {
  private constructor(
    readonly terms: EncoderTerms,
    private readonly session: GraphSession,
    private readonly tokenizer?: TextTokenizer,
  ) {}

  static async open(file: Uint8Array, title = 'The encoder'): Promise<Encoder> {
    const { terms, tokenizer, graph } = unpackEncoder(file, title)
    const tokens = terms.input.kind === 'text' ? new TextTokenizer(tokenizer) : undefined
    const { bytes, externalData } = withExternalWeights(graph, title)
    const session = await openGraph({ bytes: tokens ? withMaskAsCast(bytes, title) : bytes, externalData })
    return new Encoder(terms, session, tokens)
  }

  /** Tokenizes a text, resizes a photograph, or checks values. Errors never quote the input. */
  prepare(raw: RawInput | undefined): Prepared {
    const { input } = this.terms
    if (input.kind === 'text' && this.tokenizer && typeof raw === 'string') {
      const { ids, ...rest } = this.tokenizer.tokenize(raw, input)
      if (this.terms.sendsMask && rest.length === 0)
        throw new VeilError('INVALID_ARGUMENT', 'The text has no tokens, so the model has no answer for it.')
      return { values: Float32Array.from(ids), ...rest }
    }
    if (input.kind !== 'text' && raw instanceof Float32Array) return { values: checked(raw, input) }
    if (input.kind === 'image' && typeof raw === 'object' && 'data' in raw)
      return { values: preparePixels(raw, input) }
    throw new VeilError('INVALID_ARGUMENT', `This model takes ${FORMS[input.kind]}.`)
  }

  blank(): Prepared {
    return blankOf(this.terms.input)
  }

  async run(batch: readonly Prepared[]): Promise<Float32Array[]> {
    const { terms, session } = this
    const outputs: Float32Array[] = []
    for (const prepared of batch) {
      const [{ data }] = await session.run(feedsOf(terms, session.inputs, prepared))
      const own = (data as Float32Array).slice(0, data.length / terms.batch)
      const values = terms.pooling ? pooled(own, terms, prepared.length) : own
      if (terms.sendsMask) outputs.push(withMask(own, terms.outputShape[0], prepared.length ?? 1))
      else outputs.push(terms.normalize ? normalised(values) : values)
    }
    return outputs
  }

  /**
   * Prepares and encodes an input. The graph runs for a refused input too, so that timing does not reveal the refusal.
   */
  async encode(raw: RawInput | undefined): Promise<Encoding> {
    let prepared: Prepared
    try {
      prepared = this.prepare(raw)
    } catch (error) {
      await this.run([this.blank()])
      throw error
    }
    const [values] = await this.run([prepared])
    if (values.every(Number.isFinite)) return { values, truncated: prepared.truncated }
    throw new VeilError('INVALID_ARGUMENT', 'The encoder gives NaN or infinity for this input.')
  }

  close(): Promise<void> {
    return this.session.close()
  }
}

function checked(values: Float32Array, input: Exclude<Preparation, { kind: 'text' }>): Float32Array {
  const [shape, expected] = [input.shape.join(' × '), featureCount(input.shape)]
  if (values.length !== expected)
    refuse(`The input has ${values.length} values, and the encoder's shape ${shape} takes ${expected}.`)
  if (!values.every(Number.isFinite))
    refuse('The input holds NaN, infinity, or something other than numbers.')
  if (!takesAnyScale(input) && values.some((value) => value < 0 || value > 1))
    refuse('Pixels must be from 0 to 1. The encoder itself subtracts the mean and divides by the deviation.')
  return values
}

function pooled(tokens: Float32Array, { pooling, outputShape }: EncoderTerms, length?: number): Float32Array {
  const width = featureCount(outputShape)
  const count = pooling === 'first' ? 1 : (length ?? tokens.length / width)
  return new Float32Array(width).map((_, unit) => {
    let sum = 0
    for (let token = 0; token < count; token++) sum += tokens[token * width + unit]
    return sum / Math.max(1, count)
  })
}

function normalised(values: Float32Array): Float32Array {
  const norm = Math.max(LEAST_NORM, Math.sqrt(values.reduce((sum, value) => sum + value * value, 0)))
  return values.map((value) => value / norm)
}
