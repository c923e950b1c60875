/// <reference lib="esnext.disposable" preserve="true" />

import { defaultVault } from '#device/vault'
import type { ModelDescription } from '../common/models/description.js'
import { Connection, type ConnectionOptions } from './connection.js'
import type { CspsModel, CspsOptions } from './csps/model.js'
import { lazily } from './lazily.js'
import { type DescribeOptions, describeModel, listModels } from './models.js'
import type { PhoenixAnswer, Scores, Verdict } from './phoenix/answers.js'
import type { Cap } from './phoenix/cap.js'
import type { Floor } from './phoenix/certificate-floor.js'
import { Keyring, type KeySetInfo } from './phoenix/keyring.js'
import type { PhoenixModel, PhoenixOptions } from './phoenix/model.js'
import { startThread } from './phoenix/threads/pool.js'
import type { KeyVault, OwnVault } from './vault.js'

/** The `Floor` and `Cap` given here apply to every Phoenix model that does not set its own. */
export interface ConnectOptions extends ConnectionOptions, Floor, Cap {
  /** Where Phoenix's keys are kept; `~/.veil/keys` by default. In a browser it names the IndexedDB database. */
  keyDir?: string
  /** Keeps the keys somewhere other than a folder. */
  vault?: KeyVault
}

export class VeilClient {
  private readonly connection: Connection
  private readonly keyring: Keyring
  private readonly bounds: Floor & Cap
  private readonly ownVault?: OwnVault
  private readonly cspsModels = new Set<CspsModel>()

  constructor(address: string, options: ConnectOptions) {
    this.connection = new Connection(address, options)
    const { maxAlpha, minRadius, maxPredictionMb } = options
    this.bounds = { maxAlpha, minRadius, maxPredictionMb }
    const vault = options.vault ?? defaultVault(options.keyDir)
    if (!options.vault) this.ownVault = vault
    this.keyring = new Keyring(vault, this.connection)
  }

  /** Lists every served version, sorted by name and then newest first. */
  models({ signal }: { signal?: AbortSignal } = {}): Promise<ModelDescription[]> {
    return listModels(this.connection, signal)
  }

  describe(name: string, options?: DescribeOptions): Promise<ModelDescription> {
    return describeModel(this.connection, name, options)
  }

  /** Opens a Phoenix model. Keys are made if the vault lacks them, and uploaded if the server does. */
  async phoenix<Answer extends PhoenixAnswer = Scores | Verdict>(
    name: string,
    options: PhoenixOptions = {},
  ): Promise<PhoenixModel<Answer>> {
    startThread()
    const { RemotePhoenixModel } = await lazily(import('./phoenix/remote-model.js'))
    const {
      maxAlpha = this.bounds.maxAlpha,
      minRadius = this.bounds.minRadius,
      maxPredictionMb = this.bounds.maxPredictionMb,
    } = options
    return RemotePhoenixModel.open<Answer>(this.connection, this.keyring, name, {
      ...options,
      maxAlpha,
      minRadius,
      maxPredictionMb,
    })
  }

  /** Opens a CSPS model, at the version that its head was trained with. */
  async csps(name: string, options: CspsOptions): Promise<CspsModel> {
    const { RemoteCspsModel } = await lazily(import('./csps/remote-model.js'))
    const model = await RemoteCspsModel.open(this.connection, name, options)
    this.cspsModels.add(model)
    model.closed.addEventListener('abort', () => this.cspsModels.delete(model))
    if (this.connection.closed.aborted) await model.close()
    return model
  }

  /** The key sets in the vault, those of other servers too. */
  listKeys(): Promise<KeySetInfo[]> {
    return this.keyring.list()
  }

  /**
   * Deletes a whole key set from the vault, and then from this server unless it belongs to another. The next use of a
   * model makes new keys.
   */
  deleteKeys(id: string, { signal }: { signal?: AbortSignal } = {}): Promise<void> {
    return this.keyring.delete(id, signal)
  }

  /** Cancels what is in progress, and wipes the secrets that are in memory. */
  async close(): Promise<void> {
    await this.keyring.destroyTemporaries()
    this.connection.close()
    await Promise.all([this.keyring, ...this.cspsModels].map((part) => part.close()))
    await this.ownVault?.close?.()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}

/** Makes a client for gRPC at HOST:PORT, or for a ws:// or wss:// URL. The first call opens the connection. */
export async function connect(address: string, options: ConnectOptions = {}): Promise<VeilClient> {
  return new VeilClient(address, options)
}
