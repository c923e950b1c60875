// The one place that loads ONNX Runtime. Its WebAssembly build needs no install step, and computes on the calling thread.

import { Mutex } from 'async-mutex'
import type { InferenceSession, TensorConstructor } from 'onnxruntime-web'
import { messageOf, VeilError } from '../errors.js'

export interface FloatTensor {
  readonly data: Float32Array
  /** The batch comes first. */
  readonly shape: readonly number[]
}

export interface OnnxSession {
  /** Feeds the model's one input, and returns the named output or else the first. */
  run(input: FloatTensor, output?: string): Promise<FloatTensor>
  close(): Promise<void>
}

export interface SessionSource {
  readonly bytes: Uint8Array
  readonly externalData?: ReadonlyMap<string, Uint8Array>
}

/** Failures come back as errors, so ONNX Runtime need not also print them. */
const FATAL_ONLY = { logSeverityLevel: 4 } as const

/** ONNX Runtime has one table of external data, so sessions that opened at once could get each other's weights. */
const opening = new Mutex()

/** Opens a session. `threads` applies to the whole process or worker, and only the first session's value counts. */
export async function createSession(
  source: SessionSource,
  { threads = 1 } = {},
): Promise<{ session: InferenceSession; Tensor: TensorConstructor }> {
  const { env, InferenceSession, Tensor } = await import('onnxruntime-web')
  env.logLevel = 'fatal'
  env.wasm.numThreads ??= threads
  const externalData = Array.from(source.externalData ?? [], ([path, data]) => ({ path, data }))
  const session = await opening
    .runExclusive(() => InferenceSession.create(source.bytes, { ...FATAL_ONLY, externalData }))
    .catch(refusal('load'))
  return { session, Tensor }
}

/** Opens a network of one input and float outputs. */
export async function openSession(
  source: SessionSource,
  options?: { threads?: number },
): Promise<OnnxSession> {
  const { session, Tensor } = await createSession(source, options)
  return {
    async run({ data, shape }, output = session.outputNames[0]) {
      const feeds = { [session.inputNames[0]]: new Tensor('float32', data, shape) }
      const { [output]: result } = await session.run(feeds, [output], FATAL_ONLY).catch(refusal('run'))
      if (result.type !== 'float32')
        throw new VeilError('INVALID_ARGUMENT', `The model gives ${result.type} values; Veil needs float32.`)
      return { data: result.data as Float32Array, shape: result.dims }
    },
    close: () => session.release(),
  }
}

export interface Feed {
  /** A Uint8Array holds booleans. */
  readonly data: Float32Array | Int32Array | BigInt64Array | Uint8Array
  readonly shape: readonly number[]
}

export interface Fetched {
  readonly data: ArrayLike<unknown>
  readonly shape: readonly number[]
}

export interface GraphInput {
  readonly name: string
  /** Such as float32 or int64. */
  readonly type?: string
}

export interface GraphSession {
  readonly inputs: readonly GraphInput[]
  /** Gives all outputs, in the file's order. */
  run(feeds: Record<string, Feed>): Promise<Fetched[]>
  close(): Promise<void>
}

/** Opens a network of any inputs and outputs. */
export async function openGraph(source: SessionSource): Promise<GraphSession> {
  const { session, Tensor } = await createSession(source)
  return {
    inputs: session.inputMetadata.map((input) => ({
      name: input.name,
      type: input.isTensor ? input.type : undefined,
    })),
    async run(feeds) {
      const tensors = Object.entries(feeds).map(([name, { data, shape }]) => [
        name,
        data instanceof Uint8Array
          ? new Tensor('bool', data, shape)
          : new Tensor(data as Float32Array, shape),
      ])
      const results = await session.run(Object.fromEntries(tensors), FATAL_ONLY).catch(refusal('run'))
      return session.outputNames.map((name) => ({ data: results[name].data, shape: results[name].dims }))
    },
    close: () => session.release(),
  }
}

function refusal(action: string): (cause: unknown) => never {
  return (cause) => {
    const message = `ONNX Runtime cannot ${action} the model: ${messageOf(cause)}`
    throw new VeilError('INVALID_ARGUMENT', message, { cause })
  }
}
