import { availableParallelism, homedir } from 'node:os'
import { join } from 'node:path'
import { VeilError } from '../common/errors.js'
import { crossesNetworkInClear, hostOf, isLoopback, isThisMachine } from '../common/hosts.js'
import type { EvaluatorName } from '../engine/evaluators/select.js'
import type { Allowance } from './budgets/allowance.js'

export interface ServerSettings {
  /** A folder with one subfolder for each served model version. */
  readonly models: string
  readonly listen: string
  /** Where browsers connect, over WebSocket. Without it they cannot. */
  readonly webListen?: string
  /** The origins of the pages that may connect there. */
  readonly webOrigin?: readonly string[]
  readonly dataDir: string
  readonly evaluator: EvaluatorName | 'auto'
  /** Processes that run Phoenix predictions. All but the first start when they are first needed. */
  readonly workers: number
  /** Threads in each worker, on the native evaluator. */
  readonly threads: number
  /**
   * How many predictions may wait, beyond one for each worker and not counting paused ones. Each holds its ciphertext.
   */
  readonly queue: number
  /** Memory for loaded keys, in all workers together. A prediction whose keys exceed it runs alone. */
  readonly keyCacheMb: number
  /** Memory for encoded weights, in each worker. What does not fit is encoded again when it is needed. */
  readonly weightCacheMb: number
  /** Predictions with refreshes that may be under way, since all of them may pause for their clients at once. */
  readonly paused: number
  /** Memory for those predictions' ciphertexts and keys. */
  readonly pausedMb: number
  /** How long a client may take to answer a refresh. */
  readonly pausedSeconds: number
  /** How long a key set is kept after its last use. */
  readonly keyTtlHours: number
  /** s3://BUCKET/PREFIX, which replicas can share. Without it, key sets are kept in `dataDir`. */
  readonly keyStore?: string
  /** For an S3 server other than Amazon's. */
  readonly s3Endpoint?: string
  /** Storage for one caller's key sets and uploads. */
  readonly keyQuotaMb: number
  /** Storage for all callers together. */
  readonly keyStoreMb: number
  /** Uploads that one caller may have begun and not finished. */
  readonly partialUploads: number
  /** Threads that run CSPS networks. Each starts when it is first needed. */
  readonly cspsWorkers: number
  /** How long calls in progress may take to finish when the server stops. */
  readonly drainSeconds: number
  /** How long the server goes on taking calls, while not ready, before it drains. */
  readonly drainDelaySeconds: number

  /** Paths of PEM files. */
  readonly tlsCert?: string
  readonly tlsKey?: string
  readonly tlsClientCa?: string
  readonly tokensFile?: string
  /** A URL or a path. */
  readonly jwks?: string
  readonly jwtIssuer?: string
  readonly jwtAudience?: string
  readonly trustMeshIdentity?: boolean
  /** A mesh or proxy encrypts what this server sends and receives without TLS. */
  readonly trustMeshTls?: boolean
  readonly allowAnonymous?: boolean
  /** The path of a file that says which models each caller may use. */
  readonly modelAccess?: string
  readonly callerBudget?: Allowance
  /** The URL of a Redis or Valkey that replicas share. Without it, budgets are counted in memory. */
  readonly budgetStore?: string

  /** The most connections on each port. */
  readonly connections: number
  /** Calls in progress, of any kind. */
  readonly streams: number
  readonly callerStreams: number
  /** Key parts that are arriving, each held in memory until it is checked. One caller may have half. */
  readonly uploadStreams: number
  /** Calls that one caller may start in a second. */
  readonly callerRate: number
  /** How long a call may wait for its caller to send or to read. */
  readonly idleSeconds: number
  /** A worker that says nothing for this long in mid-prediction is killed. */
  readonly workerTimeoutSeconds: number
  /** How far a Phoenix worker's priority is lowered, so that CSPS and health checks go first. */
  readonly workerNice: number

  readonly reloadSeconds: number
  readonly metricsListen?: string
  readonly otlpEndpoint?: string
}

/** One prediction gains little from more threads than this, so further cores go to further workers. */
const MAX_DEFAULT_THREADS = 8

export const DEFAULT_SETTINGS: Omit<ServerSettings, 'models'> = {
  listen: '127.0.0.1:50051',
  dataDir: join(homedir(), '.veil', 'server'),
  evaluator: 'auto',
  workers: Math.max(1, Math.floor(availableParallelism() / MAX_DEFAULT_THREADS)),
  threads: Math.min(availableParallelism(), MAX_DEFAULT_THREADS),
  queue: 16,
  keyCacheMb: 1024,
  weightCacheMb: 1500,
  paused: 32,
  pausedMb: 1024,
  // A refresh moves up to 900 KB, which takes this long at 360 kbit/s.
  pausedSeconds: 20,
  keyTtlHours: 30 * 24,
  // A one-round key set can take hundreds of MB, and every device of one caller has its own.
  keyQuotaMb: 8000,
  keyStoreMb: 100_000,
  partialUploads: 16,
  cspsWorkers: 1,
  // Kubernetes kills a pod 30 seconds after it asks it to stop.
  drainSeconds: 25,
  drainDelaySeconds: 0,
  connections: 4096,
  streams: 256,
  callerStreams: 64,
  uploadStreams: 16,
  callerRate: 500,
  idleSeconds: 30,
  // Far longer than the slowest step of a prediction on the reference evaluator.
  workerTimeoutSeconds: 300,
  workerNice: 5,
  reloadSeconds: 10,
}

/** The first address for calls that is beyond loopback. */
export function exposedAddress({ listen, webListen }: ServerSettings): string | undefined {
  return [listen, webListen].find((address) => address && !isLoopback(address))
}

export function checkSettings(settings: ServerSettings): void {
  checkPairs(settings)
  checkBudgetStore(settings)
  const exposure = !settings.trustMeshTls && plainExposure(settings)
  if (exposure) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${exposure}, or --trust-mesh-tls if a mesh or proxy protects it.`,
    )
  }
}

/** Checks the URL's form. The error does not quote it, since it may hold a password. */
function checkBudgetStore({ budgetStore: url }: ServerSettings): void {
  if (!url || (/^(redis|valkey)s?:\/\/[^/]+(\/\d*)?$/.test(url) && URL.canParse(url))) return
  throw new VeilError(
    'INVALID_ARGUMENT',
    '--budget-store must be redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS.',
  )
}

/** Says what the network could read or replace for lack of TLS, and how to fix it. Undefined if nothing is exposed. */
function plainExposure(settings: ServerSettings): string | undefined {
  const { tokensFile, jwks, tlsCert, s3Endpoint, budgetStore } = settings
  const isPlain = (url?: string) => url && URL.canParse(url) && crossesNetworkInClear(new URL(url))
  const exposed = exposedAddress(settings)
  if (exposed && (tokensFile || jwks) && !tlsCert) {
    return `${exposed} is beyond loopback, and tokens would reach it without TLS. Give --tls-cert and --tls-key`
  }
  if (isPlain(jwks)) return 'Without TLS, the network could replace the keys of --jwks. Give an https:// URL'
  if (isPlain(s3Endpoint)) {
    return 'Without TLS, the network could replace the key sets of --s3-endpoint. Give an https:// URL'
  }
  const store = budgetStore && new URL(budgetStore)
  if (store && /^(redis|valkey):$/.test(store.protocol) && !isThisMachine(hostOf(store.host))) {
    return 'Without TLS, the network could read and change the counts in --budget-store. Give a rediss:// URL'
  }
  return undefined
}

/** Refuses a security setting without the one that it needs, which would otherwise seem to be in force. */
function checkPairs(settings: ServerSettings): void {
  const needs: [keyof ServerSettings, keyof ServerSettings][] = [
    ['tlsCert', 'tlsKey'],
    ['tlsKey', 'tlsCert'],
    ['tlsClientCa', 'tlsCert'],
    ['webOrigin', 'webListen'],
    ['budgetStore', 'callerBudget'],
    ['jwks', 'jwtIssuer'],
    ['jwks', 'jwtAudience'],
    ['jwtIssuer', 'jwks'],
    ['jwtAudience', 'jwks'],
  ]
  const unmet = needs.find(([given, needed]) => settings[given] && !settings[needed])
  if (!unmet) return
  const [given, needed] = unmet.map((name) => name.replace(/[A-Z]/g, '-$&').toLowerCase())
  throw new VeilError('INVALID_ARGUMENT', `--${given} needs --${needed}.`)
}
