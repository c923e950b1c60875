// An inference's request and response over HTTP: JSON, which Triton's binary extension follows with raw tensors.

import * as z from 'zod'
import { refuse } from '../common/errors.js'
import { quoted } from './errors.js'
import { checkHeader, fromList, fromRaw, type InputTensor, type OutputTensor, toRaw } from './tensors.js'

/** The length of the JSON, where raw tensors follow it. */
export const JSON_LENGTH_HEADER = 'inference-header-content-length'

/** The most tensors in a request: one for each column of the widest table. */
const MAX_TENSORS = 2 ** 14

const list = z.custom<unknown[]>(Array.isArray, 'Expected a list')
/** A list of at most `most` items. The length is checked first, since zod would report each element of a long list. */
const listOf = <Item extends z.ZodType>(item: Item, most: number) =>
  list
    .refine(({ length }) => length <= most, `Expected at most ${most} elements`)
    .pipe(z.array(item) as z.ZodType<z.infer<Item>[], unknown[]>)

// Clients write null for what is absent.
const request = z.object({
  id: z.string().nullish(),
  parameters: z.object({ binary_data_output: z.boolean().nullish() }).nullish(),
  inputs: listOf(
    z.object({
      name: z.string(),
      datatype: z.string(),
      shape: listOf(z.number(), 16),
      parameters: z.object({ binary_data_size: z.int().min(0).nullish() }).nullish(),
      data: list.nullish(),
    }),
    MAX_TENSORS,
  ),
  outputs: listOf(
    z.object({ name: z.string(), parameters: z.object({ binary_data: z.boolean().nullish() }).nullish() }),
    MAX_TENSORS,
  ).nullish(),
})

export interface RestRequest {
  readonly id: string
  readonly inputs: InputTensor[]
  readonly outputs: string[]
  wantsRaw(output: string): boolean
}

export interface Body {
  readonly json: unknown
  readonly raw?: readonly Buffer[]
}

export function parseRequest(body: Buffer, lengthHeader: string | undefined): RestRequest {
  let end = lengthHeader === undefined ? body.length : Number(lengthHeader)
  if (!Number.isInteger(end) || end < 1 || end > body.length)
    refuse(
      body.length > 0 ? `${JSON_LENGTH_HEADER} is not a length within the body.` : 'The request has no body.',
    )
  const parsed = request.safeParse(parseJson(body.subarray(0, end)))
  if (!parsed.success) {
    const [{ path, message }] = parsed.error.issues
    refuse(`The request is invalid at ${path.join('.') || 'its top'}: ${message}.`)
  }
  const { id, parameters, inputs, outputs } = parsed.data

  const tensors = inputs.map(({ data, parameters, ...rest }) => {
    const header = checkHeader(rest)
    const size = parameters?.binary_data_size
    if (typeof size !== 'number')
      return fromList(
        header,
        data ?? refuse(`Tensor ${quoted(header.name)} has no data or binary_data_size.`),
      )
    end += size
    return fromRaw(header, body.subarray(end - size, end))
  })
  if (end !== body.length) refuse("The tensors' binary_data_size do not add up to the bytes after the JSON.")
  return {
    id: id ?? '',
    inputs: tensors,
    outputs: outputs?.map(({ name }) => name) ?? [],
    wantsRaw: (output) =>
      outputs?.find(({ name }) => name === output)?.parameters?.binary_data ??
      parameters?.binary_data_output ??
      false,
  }
}

/** Parses the body. The parser's own message is dropped, since it would quote the input. */
function parseJson(bytes: Buffer): unknown {
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes))
  } catch {
    refuse('The request is not JSON in UTF-8. JSON has no NaN, so write null for a missing number.')
  }
}

export function responseBody(
  { id, wantsRaw }: RestRequest,
  model: string,
  { version, outputs }: { version: string; outputs: readonly OutputTensor[] },
): Body {
  const raw: Buffer[] = []
  const described = outputs.map((tensor) => {
    if (!wantsRaw(tensor.name)) return tensor
    const { data: _, ...header } = tensor
    const bytes = toRaw(tensor)
    raw.push(bytes)
    return { ...header, parameters: { binary_data_size: bytes.length } }
  })
  return { json: { model_name: model, model_version: version, id, outputs: described }, raw }
}
