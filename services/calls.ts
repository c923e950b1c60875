// Wraps every handler. It identifies and admits the caller, gives the call its context, turns what is
// thrown into a status, and logs one line. Handlers are plain async functions that never touch a grpc-js call.

import type { Writable } from 'node:stream'
import {
  type handleBidiStreamingCall,
  type handleClientStreamingCall,
  type handleServerStreamingCall,
  type handleUnaryCall,
  type StatusObject,
  type sendUnaryData,
  status,
} from '@grpc/grpc-js'
import type { Logger } from 'pino'
import { KEY_SET_HEADER } from '../common/grpc/contract.js'
import { BudgetError } from '../common/grpc/status.js'
import { toStatus } from '../common/node/status.js'
import { type Budget, NO_BUDGET } from './budgets/budget.js'
import { FaultStreaks } from './faults.js'
import type { Identify } from './identity/identify.js'
import type { Caller } from './identity/model-access.js'
import type { Admission } from './limits/admission.js'
import { LimitError } from './limits/limit-error.js'
import { type IncomingCall, PacedCall } from './limits/paced-call.js'
import type { CallFacts, CallObserver, TimedStage } from './operations/observer.js'
import { idsOf, type RequestIds } from './request-ids.js'
import { ResponseHeaders } from './response-headers.js'

export interface CallContext {
  readonly caller: string
  /** The models that the caller may use. Absent means all. */
  readonly models?: Caller['models']
  readonly budget: Budget
  /** The start of the `veil-key-set` header, which is the same for all of a client's calls under one secret. */
  readonly route: string
  /** Aborts, with a VeilError, when the caller cancels, disconnects, stops reading or passes its deadline. */
  readonly signal: AbortSignal
  /** Carries the request id and the method. Never give it a payload. */
  readonly log: Logger
  /** Adds to what the call's log line, metrics and span say. */
  note(facts: CallFacts): void
  /** Starts timing a stage, and gives the function that ends it. */
  stage(name: string): () => void
  /** Identifies the caller again, for a long stream. Throws if its token has expired or been withdrawn. */
  confirmCaller(): Promise<Caller>
}

/** Resolves when the stream can take more. */
export type Send<Response> = (response: Response) => Promise<void>

export interface CallRules {
  readonly identify: Identify
  readonly admission: Admission
  readonly budget?: Budget
  readonly idleMs: number
  readonly observers: readonly CallObserver[]
}

/** The state of one call that `Calls` is serving. */
interface Serving {
  readonly context: CallContext
  readonly paced: PacedCall
  readonly headers: ResponseHeaders
}

/**
 * A stream's caller is identified again this often. Checking a signature for every message would cost more than a small
 * network does.
 */
const CONFIRM_INTERVAL_MS = 1000
/** The length of a key set's id. */
const ROUTE_LENGTH = 64

export class Calls {
  readonly faults = new FaultStreaks()

  constructor(
    private readonly log: Logger,
    private readonly rules: CallRules,
  ) {}

  unary<Request, Response>(
    handler: (request: Request, context: CallContext) => Promise<Response> | Response,
  ): handleUnaryCall<Request, Response> {
    return (call, respond) => {
      this.single(call, ({ context }) => handler(call.request, context), respond)
    }
  }

  clientStream<Request, Response>(
    handler: (requests: AsyncIterableIterator<Request>, context: CallContext) => Promise<Response>,
  ): handleClientStreamingCall<Request, Response> {
    return (call, respond) => {
      this.single(call, ({ context, paced }) => handler(paced.requests(call), context), respond)
    }
  }

  serverStream<Request, Response>(
    handler: (request: Request, send: Send<Response>, context: CallContext) => Promise<void>,
  ): handleServerStreamingCall<Request, Response> {
    return (call) => this.stream(call, (send, { context }) => handler(call.request, send, context))
  }

  duplex<Request, Response>(
    handler: (
      requests: AsyncIterableIterator<Request>,
      send: Send<Response>,
      context: CallContext,
    ) => Promise<void>,
  ): handleBidiStreamingCall<Request, Response> {
    return (call) =>
      this.stream(call, (send, { context, paced, headers }) =>
        handler(headers.sendIfAwaited(paced.requests(call)), send, context),
      )
  }

  private single<Response>(
    call: IncomingCall,
    work: (serving: Serving) => Promise<Response> | Response,
    respond: sendUnaryData<Response>,
  ): void {
    const answer = async (serving: Serving) => {
      const response = await work(serving)
      serving.headers.send()
      respond(null, response)
    }
    this.run(call, answer, (failure) => respond(failure))
  }

  private stream(
    call: IncomingCall & Writable,
    work: (send: Send<unknown>, serving: Serving) => Promise<void>,
  ): void {
    const answer = async (serving: Serving) => {
      const { headers, paced } = serving
      await work(async (response) => {
        if (headers.admits(response)) await paced.send(call, response)
      }, serving)
      headers.send()
      call.end()
    }
    this.run(call, answer, (failure, paced) => paced.fail(call, failure))
  }

  private async run(
    call: IncomingCall,
    work: (serving: Serving) => Promise<void>,
    fail: (failure: StatusObject, paced: PacedCall) => void,
  ): Promise<void> {
    const { identify, admission, budget = NO_BUDGET, idleMs } = this.rules
    const paced = new PacedCall(call, idleMs)
    const { signal } = paced
    const method = call.getPath()
    const ids = idsOf(call.metadata)
    const headers = new ResponseHeaders(call, ids.requestId, this.faults.isFailing(method))
    const { log, note, stage, end } = this.begin(call, ids)
    let release: (() => void) | undefined
    try {
      const identified = await identify(call)
      const { name: caller, models } = identified
      log.setBindings({ caller })
      note({ caller })
      release = admission.admit(caller, method)
      const route = String(call.metadata.get(KEY_SET_HEADER)[0] ?? '').slice(0, ROUTE_LENGTH)
      const confirmCaller = this.confirmer(call, identified)
      const context = { caller, models, budget, route, signal, log, note, stage, confirmCaller }
      await work({ context, paced, headers })
      end(status.OK)
    } catch (thrown) {
      const error: unknown = signal.aborted ? signal.reason : thrown
      const failure = toStatus(error)
      if (error instanceof LimitError) note({ limit: error.limit })
      if (error instanceof BudgetError) note({ limit: 'caller-budget' })
      end(failure.code, failure.code === status.INTERNAL ? { err: error } : { reason: failure.details })
      if (!paced.isClosed) fail(headers.before(failure), paced)
    }
    await paced.finish()
    release?.()
  }

  /** Opens the record that the call's log line, metrics and span are made from. */
  private begin(call: IncomingCall, ids: RequestIds) {
    const started = performance.now()
    const { metadata } = call
    const method = call.getPath()
    const { requestId } = ids
    const log = this.log.child({ ...ids, method, transport: call.transport })
    const listeners = this.rules.observers.map((observer) =>
      observer.begin({ method, requestId, metadata, log }),
    )
    const facts: CallFacts = {}
    const stages: TimedStage[] = []
    return {
      log,
      note: (more: CallFacts): void => void Object.assign(facts, more),
      stage(name: string): () => void {
        const start = performance.now()
        return () => void stages.push({ name, start, end: performance.now() })
      },
      end: (code: status, cause?: object): void => {
        this.faults.record(method, code)
        const ms = performance.now() - started
        // The logger carries the caller already.
        const fields = { ...facts, caller: undefined, code: status[code], ms: Math.round(ms), ...cause }
        if (code === status.INTERNAL) log.error(fields, 'call failed')
        else log.info(fields, 'call ended')
        for (const listener of listeners) listener({ code: status[code], ms, facts, stages })
      },
    }
  }

  private confirmer(call: IncomingCall, identified: Caller): () => Promise<Caller> {
    let caller = identified
    let confirmedAt = performance.now()
    return async () => {
      if (performance.now() - confirmedAt < CONFIRM_INTERVAL_MS) return caller
      confirmedAt = performance.now()
      caller = await this.rules.identify(call)
      return caller
    }
  }
}
