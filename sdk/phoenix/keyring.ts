// A client's keys: each made once, kept in the vault, and on the server whenever they are needed.

import { Mutex } from 'async-mutex'
import { type KeySpec, missingKeys } from '../../common/ckks/keys.js'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { messageOf, VeilError } from '../../common/errors.js'
import { hasCode } from '../../common/grpc/status.js'
import type { PhoenixDescription, PlanName } from '../../common/models/description.js'
import { abortable, inTurn } from '../../common/waiting.js'
import type { Connection, Traffic } from '../connection.js'
import { type KeyVault, MemoryVault } from '../vault.js'
import { makeIncrements, type NewIncrement } from './key-maker.js'
import { deleteFromServer, KeyUpload } from './key-upload.js'
import type { Progress, Watch } from './progress.js'
import {
  DamagedKeysError,
  type Increment,
  type Owner,
  ownerFor,
  SavedKeys,
  type SavedSet,
  secretName,
} from './saved-keys.js'
import { makeSecret } from './threads/pool.js'
import { ThreadedCipher } from './threads/threaded-cipher.js'

/** How many times in a row keys are made again, if the vault keeps losing or damaging them. */
const MAX_LOSSES = 3
/** How long a run's end waits for the server to delete its keys. Those that it keeps expire. */
const DELETE_TIMEOUT_MS = 3000

export interface KeySetInfo {
  /** The digest by which servers know the set's first keys. It stays the same as the set grows. */
  id: string
  /**
   * The model for which the first keys were made. The set serves every model of its server that has the same
   * parameters.
   */
  model: string
  /** That model's plan. `light` shares no set with other plans. */
  plan: PlanName
  /** The address of the one server that the set is for. Null if it goes to the first that uses it. */
  server: string | null
  createdAt: string
  bytes: number
}

export interface Keys {
  /** The id of the first increment. */
  readonly keySetId: string
  /** The increments that hold the plan's keys. */
  readonly increments: readonly Increment[]
  readonly cipher: ThreadedCipher
}

interface KeyRequest extends Watch {
  readonly owner: Owner
  readonly description: PhoenixDescription
  readonly traffic: Traffic
}

/** Wraps a vault so that it throws only INTERNAL errors. It may be the app's own code, which can throw anything. */
function guarded(vault: KeyVault): KeyVault {
  const explain = (cause: unknown): never => {
    if (hasCode(cause, 'INTERNAL')) throw cause
    throw new VeilError('INTERNAL', `The key vault failed: ${messageOf(cause)}`, { cause })
  }
  return {
    get: (name) => vault.get(name).catch(explain),
    add: (name, bytes) => vault.add(name, bytes).catch(explain),
    delete: (name) => vault.delete(name).catch(explain),
    list: () => vault.list().catch(explain),
  }
}

/**
 * Picks the increments that hold the wanted keys, and lists the keys that none has. Each one picked adds a key, so they
 * never exceed a header's limit.
 */
function cover(wanted: KeySpec[], held: readonly Increment[]): { used: Increment[]; missing: KeySpec[] } {
  const used: Increment[] = []
  let missing = wanted
  for (const increment of held) {
    const left = missingKeys(missing, increment.keys ?? [])
    if (left.length < missing.length) used.push(increment)
    missing = left
  }
  // A plan without keys still has to name a set.
  return { used: wanted.length > 0 ? used : held.slice(0, 1), missing }
}

export class Keyring {
  private readonly saved: SavedKeys
  /** Concurrent calls under one secret take turns, so that the second finds the first's keys made and uploaded. */
  private readonly mutexes = new Map<string, Mutex>()
  /** By the upload id of the secret's first increment. */
  private readonly ciphers = new Map<string, ThreadedCipher>()
  /** The temporary keyrings that this one has given out, and that are not yet destroyed. */
  private readonly temporaries = new Set<Keyring>()
  private readonly ended = new AbortController()
  private destroying?: Promise<void>

  constructor(
    vault: KeyVault,
    private readonly connection: Connection,
  ) {
    this.saved = new SavedKeys(guarded(vault))
  }

  /**
   * Makes sure that the vault and the server have the plan's keys, and gives them. Uploaded bytes are added to
   * `traffic`.
   */
  provide(description: PhoenixDescription, traffic: Traffic, watch: Watch): Promise<Keys> {
    const owner = ownerFor(this.connection.address, description)
    const name = secretName(owner, description)
    const mutex = this.mutexes.get(name) ?? new Mutex()
    this.mutexes.set(name, mutex)
    const signal = AbortSignal.any([
      this.connection.closed,
      this.ended.signal,
      ...(watch.signal ? [watch.signal] : []),
    ])
    return inTurn(mutex, () => this.gather({ ...watch, signal, owner, description, traffic }), signal)
  }

  async list(): Promise<KeySetInfo[]> {
    const infoOf = async (held: Increment[]): Promise<KeySetInfo> => {
      const [{ id, model, plan = 'classic', createdAt }] = held
      const server = (await this.saved.ownerOf(held[0]))?.server ?? null
      return { id, model, plan, server, createdAt, bytes: held.reduce((sum, { bytes }) => sum + bytes, 0) }
    }
    return Promise.all((await this.saved.list()).map(infoOf))
  }

  async delete(id: string, signal?: AbortSignal): Promise<void> {
    const held = (await this.saved.list()).find(([first]) => first.id === id)
    if (!held) throw new VeilError('NOT_FOUND', 'The vault has no key set with that id.')
    const { server = this.connection.address } = (await this.saved.ownerOf(held[0])) ?? {}
    // Another server's keys are deleted only from the vault, since their id would tell this server who the client is
    // there.
    await (server === this.connection.address ? this.discard(held, signal) : this.saved.delete(held[0]))
  }

  /** A keyring whose secrets are new and stay in memory. Give it back to `destroy`. */
  temporary(): Keyring {
    const keyring = new Keyring(new MemoryVault(), this.connection)
    this.temporaries.add(keyring)
    return keyring
  }

  /** Wipes a temporary keyring's secrets, and deletes its keys from the server if that can be reached. */
  async destroy(temporary: Keyring): Promise<void> {
    temporary.destroying ??= temporary.discardAll()
    await temporary.destroying
    this.temporaries.delete(temporary)
  }

  /** Destroys the temporary keyrings of runs that the app left unfinished. Call it before the connection is closed. */
  async destroyTemporaries(): Promise<void> {
    await Promise.all([...this.temporaries].map((temporary) => this.destroy(temporary)))
  }

  async close(): Promise<void> {
    // Cancelled work cleans up the vault before it releases its mutex.
    await Promise.all([...this.mutexes.values()].map((mutex) => mutex.waitForUnlock()))
    await Promise.all([...this.ciphers.values()].map((cipher) => cipher.close()))
  }

  private async discardAll(): Promise<void> {
    this.ended.abort(new VeilError('CANCELLED', 'The client is closed.'))
    await this.close()
    for (const held of await this.saved.list())
      await this.discard(held, AbortSignal.timeout(DELETE_TIMEOUT_MS)).catch(() => {})
  }

  private async gather(request: KeyRequest): Promise<Keys> {
    for (let losses = 0; losses < MAX_LOSSES; losses++) {
      const keys = await this.complete(request)
      if (keys) return keys
    }
    throw new DamagedKeysError()
  }

  /**
   * Makes the keys that the vault lacks, while it uploads those that the vault has. It then reads the vault again,
   * since another process may have added keys first. Gives undefined if the vault loses or damages the set.
   */
  private async complete(request: KeyRequest): Promise<Keys | undefined> {
    const { owner, description, traffic, signal } = request
    const { encryption } = description
    const upload = new KeyUpload(this.connection, description, this.saved, traffic, request)
    const onProgress = (progress: Progress) => upload.hasReported || request.onProgress?.(progress)
    let set = await this.saved.find(owner, description)
    let { held } = set
    try {
      while (true) {
        const { used, missing } = cover(encryption.keys, held)
        const first = held.at(0)
        const cipher = first && (await this.cipherFor(first, description))
        upload.expect(keySetBytes(encryption, missing))
        for (const increment of used) upload.addSaved(increment, held[0])
        if (cipher && missing.length === 0) {
          cipher.prepare(description)
          await abortable(Promise.all([cipher.start(), upload.finish()]), signal)
          return { keySetId: first.id, increments: used, cipher }
        }
        for await (const made of this.grow({ ...request, onProgress }, set, missing, cipher)) {
          held = [...held, made.increment]
          upload.addMade(made, held[0])
        }
        const found = await this.saved.find(owner, description)
        const isSameSecret = held.length === 0 || held[0].id === found.held[0]?.id
        if (!isSameSecret || found.held.length <= set.held.length) return undefined
        set = found
        held = found.held
      }
    } catch (error) {
      if (!(error instanceof DamagedKeysError)) throw error
    } finally {
      await upload.stop()
    }
    await this.discard(held, signal)
  }

  /**
   * Adds keys to a set. An empty set has no cipher and gets a new secret, which is wiped unless the first increment is
   * saved.
   */
  private async *grow(
    request: KeyRequest,
    set: SavedSet,
    keys: KeySpec[],
    known: ThreadedCipher | undefined,
  ): AsyncGenerator<NewIncrement, void> {
    const { encryption } = request.description
    request.onProgress?.({ stage: 'making keys', fraction: 0 })
    const cipher =
      known ?? new ThreadedCipher(encryption, await abortable(makeSecret(encryption), request.signal))
    let isKept = Boolean(known)
    try {
      for await (const made of makeIncrements({ ...request, cipher }, this.saved, set, keys)) {
        if (!isKept) this.ciphers.set(made.increment.uploadId, cipher)
        isKept = true
        yield made
      }
    } finally {
      if (!isKept) await cipher.close()
    }
  }

  private async discard(held: readonly Increment[], signal: AbortSignal | undefined): Promise<void> {
    await this.saved.delete(held[0])
    await deleteFromServer(this.connection, held, signal)
  }

  private async cipherFor(first: Increment, { encryption }: PhoenixDescription): Promise<ThreadedCipher> {
    const cipher =
      this.ciphers.get(first.uploadId) ?? new ThreadedCipher(encryption, await this.saved.readSecret(first))
    this.ciphers.set(first.uploadId, cipher)
    return cipher
  }
}
