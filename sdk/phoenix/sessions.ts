// The version of a model that a client uses, with its keys.

import { VeilError } from '../../common/errors.js'
import { hasCode } from '../../common/grpc/status.js'
import { layoutDigest } from '../../common/key-sets.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import type { Connection, Traffic } from '../connection.js'
import { describeModel } from '../models.js'
import { type Cap, withinCap } from './cap.js'
import { assertMeetsFloor, type Floor } from './certificate-floor.js'
import type { Keyring, Keys } from './keyring.js'
import type { PhoenixOptions } from './model.js'
import type { Watch } from './progress.js'

/** The most times that one call moves to another version. In mid-rollout each replica can ask for that once. */
export const MAX_RENEWALS = 8

export interface Session extends Keys {
  readonly description: PhoenixDescription
}

export class Sessions {
  /** The session for calls of one input. */
  single!: Session
  /** The version that the app opened, against which later ones are judged. */
  opened!: PhoenixDescription
  private readonly keyTraffic: Traffic = { bytesSent: 0, bytesReceived: 0 }
  /** Digests of the key lists that the stored keyring has provided. */
  private readonly layouts = new Set<string>()

  constructor(
    private readonly connection: Connection,
    private readonly stored: Keyring,
    private readonly name: string,
    private readonly wanted: Pick<PhoenixOptions, 'version' | 'plan'> & Floor & Cap,
    /** Refuses a version that the app's encoder does not fit, before any key is made for it. */
    private readonly accept: (description: PhoenixDescription) => void,
  ) {}

  /** Moves to the newest version, and uploads any keys that the server has lost. */
  async renew({ signal, onProgress }: Watch): Promise<void> {
    const { version, plan } = this.wanted
    for (let renewals = 0; ; renewals++) {
      const offered = await describeModel(this.connection, this.name, { version, plan, signal })
      if (offered.scheme !== 'phoenix') {
        throw new VeilError(
          'INVALID_ARGUMENT',
          `${this.name} is a ${offered.scheme} model, not a Phoenix one.`,
        )
      }
      const description = withinCap(offered, this.wanted)
      assertMeetsFloor(description, this.opened, this.wanted)
      this.accept(description)
      try {
        this.single = await this.open(description, { signal, onProgress }, this.stored)
        this.opened ??= description
        return
      } catch (error) {
        // The version can be withdrawn while its keys are on their way.
        if (!hasCode(error, 'NOT_FOUND') || renewals === MAX_RENEWALS) throw error
      }
    }
  }

  async open(description: PhoenixDescription, watch: Watch, keyring: Keyring): Promise<Session> {
    const keys = await keyring.provide(description, this.keyTraffic, watch)
    if (keyring === this.stored) this.layouts.add(layoutDigest(description.encryption))
    return { description, ...keys }
  }

  /** Whether this model has already sent these keys, under the stored secret. */
  hasKeysFor({ encryption }: PhoenixDescription): boolean {
    return this.layouts.has(layoutDigest(encryption))
  }

  /** Gives the key bytes uploaded since the last call of this. */
  takeKeyBytes(): number {
    const { bytesSent } = this.keyTraffic
    this.keyTraffic.bytesSent = 0
    return bytesSent
  }
}
