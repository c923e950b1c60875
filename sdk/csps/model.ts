import { MAX_ENSEMBLE } from '../../common/csps/frames.js'
import { type ErrorCode, VeilError } from '../../common/errors.js'
import { hasCode } from '../../common/grpc/status.js'
import type { CspsDescription } from '../../common/models/description.js'
import { checkInput } from '../../common/models/input.js'
import type { Receipt } from '../answer.js'
import type { Connection } from '../connection.js'
import { type Input, readInput } from '../input.js'
import { describeModel } from '../models.js'
import { type Classification, Classifier, defaultWindow } from './classifier.js'
import { FrameStream } from './frame-stream.js'
import { mismatch, pairWith, readHead } from './head.js'
import { inOrder } from './in-order.js'

/** Each input in flight holds its secrets and frames in memory. */
const MAX_WINDOW = 4096

export interface CspsOptions {
  /** The head's ONNX file, as a path or bytes. It is never sent, and it fixes the version and the binding. */
  head: string | Uint8Array
  signal?: AbortSignal
}

export interface PredictOptions {
  /** How many secrets to average over; 1 by default. Each costs one frame. */
  ensemble?: number
  signal?: AbortSignal
}

export interface StreamOptions extends PredictOptions {
  /** How many inputs may have been taken and not yet yielded. The default keeps the server busy. */
  window?: number
}

export interface Prediction extends Receipt, Classification {
  status: 'predicted'
}

/** Stands in a stream for an input that got no prediction. */
export interface FailedPrediction extends Omit<Receipt, 'requestId'> {
  /** Null when the server never replied to it. */
  requestId: string | null
  status: 'error'
  class: null
  label: null
  code: ErrorCode
  message: string
}

function checkCount(name: string, value: number, limit: number): number {
  if (Number.isInteger(value) && value >= 1 && value <= limit) return value
  throw new VeilError('INVALID_ARGUMENT', `The ${name} is ${value}; give a whole number from 1 to ${limit}.`)
}

export class CspsModel {
  private readonly frames: FrameStream
  /** @internal Aborts when the model is closed. */
  readonly closed: AbortSignal

  private constructor(
    connection: Connection,
    private readonly classifier: Classifier,
    /** The binding, shapes and labels are the head's; the audit is the server's claim. */
    readonly description: CspsDescription,
  ) {
    this.frames = new FrameStream(connection, description)
    this.closed = this.frames.closed
  }

  /** @internal Use `client.csps`. */
  static async open(connection: Connection, name: string, options: CspsOptions): Promise<CspsModel> {
    const head = await readHead(options?.head)
    const { signal } = options
    const served = await describeModel(connection, name, { version: head.terms.version, signal }).catch(
      async (error) => {
        if (!hasCode(error, 'NOT_FOUND')) throw error
        // This fails in turn if the name, and not the head, is at fault.
        const newest = await describeModel(connection, name, { signal })
        throw mismatch(head, `The server does not have that; its newest ${name} is ${newest.version}.`)
      },
    )
    const description = pairWith(head, served)
    return new CspsModel(connection, await Classifier.open(head, description), description)
  }

  /** Calls that overlap share messages and batches. */
  async predict(input: Input, { ensemble = 1, signal }: PredictOptions = {}): Promise<Prediction> {
    checkCount('ensemble', ensemble, MAX_ENSEMBLE)
    return this.answer(input, ensemble, signal, (error) => {
      throw error
    })
  }

  /**
   * One result for each input, in order. An input that fails gives a result with status `error`, and the rest go
   * on. The loop itself throws only when it is cancelled, or when `inputs` does.
   */
  async *predictStream(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    { ensemble = 1, window, signal }: StreamOptions = {},
  ): AsyncGenerator<Prediction | FailedPrediction, void> {
    checkCount('ensemble', ensemble, MAX_ENSEMBLE)
    yield* inOrder(inputs, (input, stop) => this.answer(input, ensemble, stop, failedPrediction), {
      window: checkCount('window', window ?? defaultWindow(this.description, ensemble), MAX_WINDOW),
      signals: [signal, this.closed],
    })
  }

  /** Cancels what is in progress and frees the head. Closing the client does this too. */
  close(): Promise<void> {
    this.frames.close()
    return this.classifier.close()
  }

  /** Binding reads its input at once, so floats need no copy. */
  private valuesOf(input: Input): Float32Array {
    if (!(input instanceof Float32Array)) return readInput(this.description.input, input)
    checkInput(this.description.input, input)
    return input
  }

  private async answer<Failure>(
    input: Input,
    ensemble: number,
    signal: AbortSignal | undefined,
    onError: (error: VeilError, receipt: Receipt) => Failure,
  ): Promise<Prediction | Failure> {
    const started = performance.now()
    const { name: model, version } = this.description
    const receipt = { model, version, requestId: '', bytesSent: 0, bytesReceived: 0, seconds: 0 }
    let outcome: Classification | VeilError
    try {
      outcome = await this.classifier.classify(this.valuesOf(input), ensemble, (tensor) =>
        this.frames.exchange(tensor, receipt, signal),
      )
    } catch (error) {
      if (!(error instanceof VeilError)) throw error
      outcome = error
    }
    receipt.seconds = (performance.now() - started) / 1000
    if (outcome instanceof VeilError) return onError(outcome, receipt)
    // A spread with added fields would make V8 build new hidden classes for every result.
    return Object.assign(receipt, { status: 'predicted' } as const, outcome)
  }
}

function failedPrediction({ code, message }: VeilError, receipt: Receipt): FailedPrediction {
  const requestId = receipt.requestId || null
  return { ...receipt, requestId, status: 'error', class: null, label: null, code, message }
}
