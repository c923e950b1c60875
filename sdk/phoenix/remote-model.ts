// A Phoenix model on a server. A prediction has two halves: `send` does all that the server can see, and `read`
// decrypts. Nothing in the first depends on an input's values, or on what the second finds.

import { Semaphore } from 'async-mutex'
import { VeilError, withRequestId } from '../../common/errors.js'
import { BudgetError, FinalError, hasCode } from '../../common/grpc/status.js'
import { inOrder } from '../../common/in-order.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { packInputs } from '../../common/models/packing.js'
import { inputBytes, inputShape } from '../../common/models/traffic.js'
import { abortable, inTurn } from '../../common/waiting.js'
import type { Connection, Traffic } from '../connection.js'
import { copyInput, type Input } from '../input.js'
import { checkCount } from '../options.js'
import type { Receipt } from '../receipt.js'
import { type PhoenixAnswer, readAnswers, type Scores, type Verdict } from './answers.js'
import { batchesOf } from './batches.js'
import { BulkRun } from './bulk-run.js'
import { checkFloor } from './certificate-floor.js'
import { type EncodedInput, InputEncoding } from './input-encoding.js'
import type { Keyring } from './keyring.js'
import type { BulkOptions, FailedInput, PhoenixModel, PhoenixOptions } from './model.js'
import { callPredict } from './predict-call.js'
import type { Watch } from './progress.js'
import { type EncodedRows, encodeRows } from './rows.js'
import { MAX_RENEWALS, type Session, Sessions } from './sessions.js'

/** Half of what a server queues by default, so that one client's burst is never refused. */
const DEFAULT_CONCURRENCY = 8

interface CallRecord {
  readonly requestId: string
  readonly traffic: Traffic
  readonly started: number
}

/** One call that has been answered, with its result still encrypted. */
interface Sent extends CallRecord, Pick<EncodedRows, 'faults'> {
  readonly session: Session
  readonly result: Uint8Array
  readonly truncated: readonly (boolean | undefined)[]
}

/** A call of a run that the server would not answer, as when the budget is spent. */
interface Refused {
  readonly failures: FailedInput[]
}

export class RemotePhoenixModel<Answer extends PhoenixAnswer = Scores | Verdict>
  implements PhoenixModel<Answer>
{
  private readonly concurrency: number
  private readonly turns: Semaphore

  private constructor(
    private readonly connection: Connection,
    private readonly keyring: Keyring,
    private readonly sessions: Sessions,
    private readonly encoding: InputEncoding,
    private readonly options: PhoenixOptions,
  ) {
    this.concurrency = checkCount('concurrency', options.concurrency ?? DEFAULT_CONCURRENCY)
    this.turns = new Semaphore(this.concurrency)
  }

  static async open<Answer extends PhoenixAnswer = Scores | Verdict>(
    connection: Connection,
    keyring: Keyring,
    name: string,
    options: PhoenixOptions,
  ): Promise<PhoenixModel<Answer>> {
    checkFloor(options)
    const wanted = { ...options, version: options.version || undefined }
    const encoding = await InputEncoding.open(connection, options)
    const model = new RemotePhoenixModel<Answer>(
      connection,
      keyring,
      new Sessions(connection, keyring, name, wanted, (description) => encoding.check(description)),
      encoding,
      options,
    )
    await model.sessions.renew(options)
    await encoding.ready(options)
    return model
  }

  get description(): PhoenixDescription {
    return this.sessions.single.description
  }

  async certify(input: Input, watch: Watch = {}): Promise<Verdict> {
    const answer: PhoenixAnswer | undefined =
      this.description.certificate && (await this.predict(input, watch))
    if (answer && 'guarantee' in answer) return answer
    const message = `${this.description.name} gives no certificate; call predict.`
    throw new VeilError('INVALID_ARGUMENT', message)
  }

  async predict(input: Input, watch: Watch = {}): Promise<Answer> {
    // Started before encoding, so that the answer's time includes the encoder's.
    const call = newCall()
    const taken = await abortable(
      this.encoding.take(this.copyOf(input), this.description, watch),
      watch.signal,
    )
    const [sent] = (await this.send([taken], watch, undefined, call)) as Sent[]
    const [outcome] = await this.read(sent, watch)
    if (outcome instanceof VeilError) throw withRequestId(outcome, sent.requestId)
    return outcome
  }

  async *predictStream(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    {
      batchSize = Number.MAX_SAFE_INTEGER,
      fullBatches,
      window = 2 * this.concurrency,
      ...watch
    }: BulkOptions = {},
  ): AsyncGenerator<Answer | FailedInput, void> {
    checkCount('batchSize', batchSize)
    const size = (): number => Math.min(batchSize, this.description.bulk?.upload.rows ?? 1)
    const run = new BulkRun(this.sessions, this.keyring)
    // After a refusal no batch starts. Those under way may have been paid for, so the run gives their answers first.
    let underWay = 0
    const refused: FailedInput[][] = []
    const ended = new AbortController()
    const take = (input: Input): Promise<EncodedInput> => {
      ended.signal.throwIfAborted()
      return this.encoding.take(input, this.description, watch)
    }
    try {
      const sending = inOrder(
        batchesOf(this.copiesOf(inputs), size, take, !fullBatches),
        async (batch, signal) => {
          if (run.refusal) return []
          underWay++
          return this.send(await abortable(Promise.all(batch), signal), { ...watch, signal }, run)
        },
        { window: checkCount('window', window), signals: [watch.signal, this.connection.closed] },
      )
      for await (const calls of sending) {
        for (const sent of calls) {
          if ('failures' in sent) {
            refused.push(sent.failures)
            continue
          }
          yield* refused.splice(0).flat()
          const outcomes = await this.read(sent, watch)
          yield* outcomes.map((outcome) =>
            outcome instanceof VeilError ? failure(outcome, receiptOf(sent, outcomes.length)) : outcome,
          )
        }
        if (--underWay === 0 && run.refusal) throw run.refusal
      }
    } finally {
      ended.abort()
      await run.end()
    }
  }

  private async *copiesOf(inputs: Iterable<Input> | AsyncIterable<Input>): AsyncGenerator<Input> {
    for await (const input of inputs) yield this.copyOf(input)
  }

  private copyOf(input: Input): Input {
    return copyInput(input, this.description.input.features)
  }

  /**
   * Sends a batch, in several calls if it does not fit one. Moves to a new version, or uploads the keys again, if the
   * server asks for that.
   */
  private async send(
    inputs: readonly EncodedInput[],
    watch: Watch,
    run?: BulkRun,
    call = newCall(),
    renewals = 0,
  ): Promise<(Sent | Refused)[]> {
    const { single } = this.sessions
    let rows: number
    try {
      const session = run ? await run.sessionFor(inputs.length, single, watch) : single
      rows = session.description.upload.rows
      if (inputs.length <= rows) {
        const attempt = (): Promise<Sent> =>
          run?.refusal ? Promise.reject(run.refusal) : this.attempt(session, inputs, call, watch)
        return [await inTurn(this.turns, () => this.connection.retry(attempt, watch.signal), watch.signal)]
      }
    } catch (error) {
      // Send first what the budget still covers. The rest then meets the refusal that ends the run.
      const covered = error instanceof BudgetError ? error.inputsLeft : 0
      if (covered > 0 && covered < inputs.length) {
        const first = await this.send(inputs.slice(0, covered), watch, run, newCall(), renewals)
        return [...first, ...(await this.send(inputs.slice(covered), watch, run, newCall(), renewals))]
      }
      if (run && error instanceof FinalError) {
        run.refusal ??= error
        const receipt = receiptOf({ ...call, session: single }, inputs.length)
        return [{ failures: inputs.map(() => failure(error, receipt)) }]
      }
      // The version is gone or superseded, or the server has lost the keys.
      const isStale = hasCode(error, 'NOT_FOUND', 'FAILED_PRECONDITION', 'DATA_LOSS')
      if (!isStale || renewals === MAX_RENEWALS) throw error
      if (this.sessions.single === single) await this.sessions.renew(watch)
      return this.send(inputs, watch, run, call, renewals + 1)
    }
    const parts = Array.from({ length: Math.ceil(inputs.length / rows) }, (_, part) =>
      this.send(inputs.slice(part * rows, (part + 1) * rows), watch, run, newCall(), renewals),
    )
    return (await Promise.all(parts)).flat()
  }

  /** Encrypts the inputs and makes the call once. A retry encrypts afresh, and reuses nothing. */
  private async attempt(
    session: Session,
    taken: readonly EncodedInput[],
    call: CallRecord,
    watch: Watch,
  ): Promise<Sent> {
    const { description, cipher } = session
    const inputs = await this.encoding.forAttempt(taken, description, watch)
    watch.onProgress?.({ stage: 'encrypting', fraction: 0 })
    const { encoded, faults } = encodeRows(
      description,
      this.sessions.opened.input,
      inputs.map(({ input }) => input),
    )
    const ciphertext = new Uint8Array(inputBytes(description))
    for (const [part, slots] of packInputs(description.packing, description.upload, encoded).entries()) {
      const encrypting = cipher.encrypt(slots, description.packing.scale, inputShape(description))
      const bytes = await abortable(encrypting, watch.signal)
      ciphertext.set(bytes, part * bytes.length)
    }
    const request = {
      ...watch,
      ...call,
      ...session,
      ciphertext,
      inputs: inputs.length,
      requireNewest: !this.options.version,
    }
    const truncated = inputs.map((input) => input.truncated)
    const result = await callPredict(this.connection, request)
    return { ...call, session, faults, truncated, result }
  }

  /**
   * Decrypts a result into each input's answer or error. Decoys are decrypted too, so that a bad result ends a run
   * whatever the inputs were.
   */
  private async read(sent: Sent, watch: Watch): Promise<(Answer | VeilError)[]> {
    const { faults, truncated, session, requestId } = sent
    const { description, cipher } = session
    watch.onProgress?.({ stage: 'decrypting', fraction: 0 })
    try {
      const slots = await abortable(cipher.decrypt(sent.result, description.result), watch.signal)
      // Use the idle time to make the next prediction's encryptions of zero.
      cipher.prepare(description)
      const readings = readAnswers(description, slots, faults.length)
      // A value that outgrows the modulus ruins every row of its ciphertext.
      const isRuined = readings.length > 1 && readings.every((reading) => reading instanceof VeilError)
      return readings.map((reading, row) => {
        if (faults[row]) return faults[row]
        if (reading instanceof VeilError) return isRuined ? sharedFault(readings.length) : reading
        return {
          ...receiptOf(sent, faults.length),
          plan: description.plan,
          rounds: description.refreshes.length + 1,
          ...reading,
          ...(truncated[row] !== undefined && { truncated: truncated[row] }),
          keyBytesSent: this.sessions.takeKeyBytes(),
        } as Answer
      })
    } catch (error) {
      throw withRequestId(error, requestId)
    }
  }
}

function newCall(): CallRecord {
  return {
    requestId: crypto.randomUUID(),
    traffic: { bytesSent: 0, bytesReceived: 0 },
    started: performance.now(),
  }
}

/** Each of a call's inputs reports its share of the bytes. */
function receiptOf(
  { session, requestId, traffic, started }: CallRecord & Pick<Sent, 'session'>,
  count: number,
): Receipt {
  const { name, version } = session.description
  return {
    model: name,
    version,
    requestId,
    bytesSent: Math.round(traffic.bytesSent / count),
    bytesReceived: Math.round(traffic.bytesReceived / count),
    seconds: (performance.now() - started) / 1000,
  }
}

function failure({ code, message }: VeilError, receipt: Receipt): FailedInput {
  return { ...receipt, status: 'error', class: null, label: null, code, message }
}

function sharedFault(count: number): VeilError {
  return new VeilError(
    'OUT_OF_PLANNED_RANGE',
    `There is no answer: one of the ${count} inputs that shared this ciphertext left the range that the model was ` +
      'compiled for, or the server did not compute properly. Smaller batches would answer the others, and would tell ' +
      'the server that this one failed.',
  )
}
