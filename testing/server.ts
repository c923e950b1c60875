// A server in the test's own process. Its ports and services are the real server's, and only its models are scripted.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pino } from 'pino'
import { VeilError } from '../common/errors.js'
import { CspsInference, KeyExchange, Models, PhoenixInference } from '../common/grpc/contract.js'
import { Calls } from '../services/calls.js'
import { cspsService } from '../services/csps/service.js'
import { bearerOf, type Identify } from '../services/identity/identify.js'
import { KeySets, keyLimitsOf } from '../services/key-exchange/key-sets.js'
import { openKeyStore } from '../services/key-exchange/open-store.js'
import { keyExchangeService } from '../services/key-exchange/service.js'
import { Admission } from '../services/limits/admission.js'
import { ModelCatalog } from '../services/models/catalog.js'
import { modelsService } from '../services/models/service.js'
import type { CallObserver } from '../services/operations/observer.js'
import { phoenixService } from '../services/phoenix/service.js'
import { Ports } from '../services/ports.js'
import { DEFAULT_SETTINGS } from '../services/settings.js'
import { checkArgument } from './arguments.js'
import { type Failure, failureOf, type Repeat, ScriptedModel, type TestModel } from './model.js'
import { scriptedFrameRunner, scriptedPredictor } from './runners.js'
import { Script } from './script.js'
import { DEFAULT_MODELS, type ModelSpec } from './specs.js'

export interface TestServerOptions {
  /** By default `mnist-phoenix` and `mnist-csps`, which take 28 × 28 pixels and give the labels 0 to 9. */
  models?: readonly ModelSpec[]
  /** The bearer tokens to accept. Without them, every call is accepted. */
  tokens?: readonly string[]
  /** The origins of the pages that may connect to `webUrl`. */
  origins?: readonly string[]
}

export interface TestCall {
  /** Such as `Predict` or `UploadKeyPart`. */
  method: string
  model?: string
  token?: string
  requestId: string
  /** `OK`, or the error's code. Absent while the call goes on. */
  code?: string
}

export interface TestServer extends AsyncDisposable {
  /** For `connect`: gRPC on loopback. */
  readonly address: string
  /** For `connect` in a browser: the same server, as ws://HOST:PORT. */
  readonly webUrl: string
  /** An empty folder for `connect`'s `keyDir`, which is deleted with the server. */
  readonly keyDir: string
  /** Every call so far, in order of arrival. */
  readonly calls: readonly TestCall[]
  model(name: string): TestModel
  /** Fails calls of every kind with this code. `times` counts calls. */
  fail(code: Failure, repeat?: Repeat): void
  /** Ends the failures that `fail` began. */
  recover(): void
  /** Drops every connection at once. */
  close(): Promise<void>
}

const LOOPBACK = '127.0.0.1:0'

function recorder(calls: TestCall[]): CallObserver {
  return {
    begin({ method, requestId, metadata }) {
      const call: TestCall = { method: method.split('/')[2], token: bearerOf(metadata), requestId }
      calls.push(call)
      return ({ code, facts: { model } }) => Object.assign(call, { code, model })
    },
    close: async () => {},
  }
}

export async function startTestServer(options: TestServerOptions = {}): Promise<TestServer> {
  const { models = DEFAULT_MODELS, tokens, origins } = options
  const scripted = new Map(models.map((spec) => [spec.name, new ScriptedModel(spec)]))
  checkArgument(scripted.size === models.length, 'Two models have the same name.')
  function model(name: string): ScriptedModel {
    const found = scripted.get(name)
    if (!found) throw new VeilError('NOT_FOUND', `No model named ${name} is served.`)
    return found
  }
  const nextStep = (name: string) => model(name).script.next()
  const catalog = new ModelCatalog()
  catalog.serve([...scripted.values()].map(({ served }) => served))

  const log = pino({ enabled: false })
  const folder = await mkdtemp(join(tmpdir(), 'veil-testing-'))
  const settings = {
    ...DEFAULT_SETTINGS,
    dataDir: folder,
    listen: LOOPBACK,
    webListen: LOOPBACK,
    webOrigin: origins,
  }
  const keySets = new KeySets(await openKeyStore(settings, log), keyLimitsOf(settings), log)

  const outage = new Script<VeilError | undefined>(undefined)
  function checkOutage(): void {
    const failure = outage.next()
    if (failure) throw failure
  }
  const identified = new WeakSet<object>()
  const identify: Identify = (call) => {
    // A long stream is identified again every second, which must not use up `times`.
    if (!identified.has(call)) checkOutage()
    identified.add(call)
    const token = bearerOf(call.metadata) ?? ''
    if (tokens && !tokens.includes(token)) throw new VeilError('UNAUTHENTICATED', 'The token is not known.')
    return { name: `token:${token}` }
  }
  const seen: TestCall[] = []
  const rules = { identify, admission: new Admission(settings), observers: [recorder(seen)] }
  const calls = new Calls(log, { ...rules, idleMs: settings.idleSeconds * 1000 })

  // The service looks up the model of each message, so an outage reaches a stream that is already open.
  const cspsModels: Pick<ModelCatalog, 'visibleTo'> = {
    visibleTo() {
      checkOutage()
      return catalog
    },
  }
  const neverStopping = new AbortController().signal

  const ports = new Ports(settings, undefined, calls.faults, log)
  ports.addService(Models, modelsService(calls, catalog))
  ports.addService(KeyExchange, keyExchangeService(calls, catalog, keySets))
  ports.addService(
    PhoenixInference,
    phoenixService(calls, catalog, keySets, scriptedPredictor(nextStep), settings.pausedSeconds * 1000),
  )
  ports.addService(
    CspsInference,
    cspsService(calls, cspsModels, scriptedFrameRunner(nextStep), neverStopping),
  )
  const { address, webAddress } = await ports.listen()
  ports.health.setReady(true)

  async function stop(): Promise<void> {
    const stopped = ports.shutDown()
    ports.cutOff()
    await stopped
    keySets.close()
    await rm(folder, { recursive: true, force: true, maxRetries: 3 })
  }
  let stopping: Promise<void> | undefined
  const close = () => (stopping ??= stop())

  return {
    address,
    webUrl: `ws://${webAddress}`,
    keyDir: join(folder, 'client-keys'),
    calls: seen,
    model,
    fail: (code, { times } = {}) => outage.add(failureOf(code), times),
    recover: () => outage.add(undefined),
    close,
    [Symbol.asyncDispose]: close,
  }
}
