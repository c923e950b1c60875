import type { CspsModel } from '../../sdk/index.js'

/** A model, open on a running server. */
export interface Subject {
  readonly model: CspsModel
  /** Paths of the two ONNX files. */
  readonly network: string
  readonly head: string
  readonly serverPid: number
  /** The example digits, at the model's shape. No cost depends on what an image shows. */
  readonly digits: readonly Float32Array[]
}

/** Streams the digits in a loop while `goOn` holds, and yields the count of results after each. */
export async function* streamDigits(
  { model, digits }: Subject,
  goOn: (sent: number) => boolean,
): AsyncGenerator<number> {
  function* frames(): Generator<Float32Array> {
    for (let sent = 0; goOn(sent); sent++) yield digits[sent % digits.length]
  }
  let done = 0
  for await (const result of model.predictStream(frames())) {
    if (result.status === 'error') throw new Error(result.message)
    yield ++done
  }
}
