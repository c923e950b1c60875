import { MAX_ENSEMBLE } from '../../common/csps/frames.js'
import { VeilError, withRequestId } from '../../common/errors.js'
import { hasCode } from '../../common/grpc/status.js'
import { inOrder } from '../../common/in-order.js'
import { inFloat32 } from '../../common/models/columns.js'
import { type CspsDescription, featureCount } from '../../common/models/description.js'
import { checkInput } from '../../common/models/input.js'
import type { Connection } from '../connection.js'
import { type Input, readInput } from '../input.js'
import { describeModel } from '../models.js'
import { checkCount } from '../options.js'
import type { Receipt } from '../receipt.js'
import type { FrameTerms } from './call.js'
import { type Classification, Classifier, defaultWindow } from './classifier.js'
import { FrameStream } from './frame-stream.js'
import { mismatch, pairWith, readHead, refuseLeak } from './head.js'
import { live, type Query } from './live.js'
import type {
  CspsModel,
  CspsOptions,
  FailedPrediction,
  LiveOptions,
  LiveResult,
  Prediction,
  PredictOptions,
  StreamOptions,
} from './model.js'

/** The widest window. Each input in flight holds its secrets and frames in memory. */
const MAX_WINDOW = 4096
/** A live source should never have to wait, so its window is as wide as these 64 MB of copies allow. */
const LIVE_WINDOW_VALUES = 2 ** 24
/** A server that has not replied by then counts as hung. */
const MAX_AGE_SECONDS = 60

function checkAge(seconds: number): number {
  if (typeof seconds === 'number' && seconds > 0 && seconds <= MAX_AGE_SECONDS) return seconds
  throw new VeilError(
    'INVALID_ARGUMENT',
    `maxAgeSeconds is ${seconds}; give a number above 0 and up to ${MAX_AGE_SECONDS}.`,
  )
}

/** A model whose main network is on a server. */
export class RemoteCspsModel implements CspsModel {
  private readonly frames: FrameStream
  /** Aborts when the model is closed. */
  readonly closed: AbortSignal

  private constructor(
    connection: Connection,
    private readonly classifier: Classifier,
    readonly description: CspsDescription,
  ) {
    this.frames = new FrameStream(connection, description)
    this.closed = this.frames.closed
  }

  static async open(connection: Connection, name: string, options: CspsOptions): Promise<RemoteCspsModel> {
    const head = await readHead(options?.head)
    const { signal, acceptLeak } = options
    refuseLeak(head, acceptLeak)
    const served = await describeModel(connection, name, { version: head.terms.version, signal }).catch(
      async (error) => {
        if (!hasCode(error, 'NOT_FOUND')) throw error
        // If the model's name is wrong, this throws NOT_FOUND too. Otherwise the head is for another version.
        const newest = await describeModel(connection, name, { signal })
        throw mismatch(head, `The server does not have that; its newest ${name} is ${newest.version}.`)
      },
    )
    const description = pairWith(head, served)
    return new RemoteCspsModel(connection, await Classifier.open(head, description), description)
  }

  async predict(input: Input, { ensemble = 1, signal }: PredictOptions = {}): Promise<Prediction> {
    checkCount('ensemble', ensemble, MAX_ENSEMBLE)
    return this.answer(input, this.newReceipt(), { ensemble, signal }, (error) => {
      throw error
    })
  }

  async *predictStream(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    { ensemble = 1, window, signal }: StreamOptions = {},
  ): AsyncGenerator<Prediction | FailedPrediction, void> {
    checkCount('ensemble', ensemble, MAX_ENSEMBLE)
    const start = (input: Input, signal: AbortSignal) =>
      this.answer(input, this.newReceipt(), { ensemble, signal }, failedPrediction)
    yield* inOrder(inputs, start, {
      window: checkCount('window', window ?? defaultWindow(this.description, ensemble), MAX_WINDOW),
      signals: [signal, this.closed],
    })
  }

  async *predictLive(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    { ensemble = 1, maxAgeSeconds = 1, signal }: LiveOptions = {},
  ): AsyncGenerator<LiveResult, void> {
    checkCount('ensemble', ensemble, MAX_ENSEMBLE)
    yield* live(inputs, (input) => this.queryOf(input, ensemble), {
      maxAgeMs: 1000 * checkAge(maxAgeSeconds),
      window: Math.min(
        MAX_WINDOW,
        Math.ceil(LIVE_WINDOW_VALUES / featureCount(this.description.input.shape)),
      ),
      signals: [signal, this.closed],
    })
  }

  close(): Promise<void> {
    this.frames.close()
    return this.classifier.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  private newReceipt(): Receipt {
    const { name: model, version } = this.description
    return { model, version, requestId: '', bytesSent: 0, bytesReceived: 0, seconds: 0 }
  }

  private queryOf(input: Input, ensemble: number): Query | FailedPrediction {
    const receipt = this.newReceipt()
    try {
      const copy = inFloat32(readInput(this.description.input, input))
      return {
        receipt,
        ask: (signal, expiresAt) =>
          this.answer(copy, receipt, { ensemble, signal, expiresAt }, failedPrediction),
      }
    } catch (error) {
      if (!(error instanceof VeilError)) throw error
      return failedPrediction(error, receipt)
    }
  }

  /** The input as checked floats. A Float32Array is not copied, since binding reads it at once. */
  private valuesOf(input: Input): Float32Array {
    if (!(input instanceof Float32Array)) return inFloat32(readInput(this.description.input, input))
    checkInput(this.description.input, input)
    return input
  }

  private async answer<Failure>(
    input: Input,
    receipt: Receipt,
    terms: FrameTerms & { ensemble: number },
    onError: (error: VeilError, receipt: Receipt) => Failure,
  ): Promise<Prediction | Failure> {
    const started = performance.now()
    let outcome: Classification | VeilError
    try {
      outcome = await this.classifier.classify(this.valuesOf(input), terms.ensemble, (tensor) =>
        this.frames.exchange(tensor, receipt, terms),
      )
    } catch (error) {
      if (!(error instanceof VeilError)) throw error
      outcome = receipt.requestId ? withRequestId(error, receipt.requestId) : error
    }
    receipt.seconds = (performance.now() - started) / 1000
    if (outcome instanceof VeilError) return onError(outcome, receipt)
    // A spread with added fields would make V8 build new hidden classes for every result.
    return Object.assign(receipt, { status: 'predicted' } as const, outcome)
  }
}

function failedPrediction({ code, message, requestId }: VeilError, receipt: Receipt): FailedPrediction {
  return {
    ...receipt,
    requestId: requestId ?? null,
    status: 'error',
    class: null,
    label: null,
    code,
    message,
  }
}
