// Decides, for one run of `predictStream`, whether each batch goes in bulk and under which keys.
//
// A server can craft a result whose table of scores spells out the secret key, and users share such tables. So scores
// and values go in bulk under a temporary secret that lasts for this run only. So do the single calls of a long run,
// since a server may offer no bulk form. A verdict is only a few bits, and uses the stored secret.

import { missingKeys } from '../../common/ckks/keys.js'
import { keySetBytes } from '../../common/ckks/sizes.js'
import type { FinalError } from '../../common/grpc/status.js'
import { hidesScores, inBulk, type PhoenixDescription } from '../../common/models/description.js'
import { callBytes } from '../../common/models/traffic.js'
import type { Keyring } from './keyring.js'
import type { Watch } from './progress.js'
import type { Session, Sessions } from './sessions.js'

/** After this many scores or values, a run stops using the stored secret. Shorter runs cost no new keys. */
const MAX_STORED_SECRET_SCORES = 256

export class BulkRun {
  /** Set when the server refuses a call for good. The run then sends no more. */
  refusal?: FinalError
  private readonly temporary: Keyring
  /**
   * The sessions opened so far, keyed by the model's current single session, so that a renewal opens and checks them
   * again.
   */
  private readonly opened = {
    single: new WeakMap<Session, Promise<Session>>(),
    bulk: new WeakMap<Session, Promise<Session>>(),
  }
  /** The bytes that bulk calls save on all of the run's batches so far. */
  private saving = 0
  private scores = 0

  constructor(
    private readonly sessions: Sessions,
    private readonly stored: Keyring,
  ) {
    this.temporary = stored.temporary()
  }

  /** The session for a batch of `count` inputs. If it has room for fewer, the caller must split the batch. */
  async sessionFor(count: number, single: Session, watch: Watch): Promise<Session> {
    return count > 1 ? this.forBatch(count, single, watch) : this.forOne(single, watch)
  }

  end(): Promise<void> {
    return this.stored.destroy(this.temporary)
  }

  private async forOne(single: Session, watch: Watch): Promise<Session> {
    const { description } = single
    if (hidesScores(description)) return single
    if (this.scores >= MAX_STORED_SECRET_SCORES) return this.open('single', single, description, watch)
    this.scores += description.result.slots.length
    return single
  }

  /**
   * A run's length is unknown, so it switches to bulk once the bytes that this would have saved pay for the extra keys.
   */
  private async forBatch(count: number, single: Session, watch: Watch): Promise<Session> {
    const description = inBulk(single.description)
    if (!description) return single
    const saving = count * callBytes(single.description) - callBytes(description)
    if (saving <= 0) return single
    this.saving += saving
    const { encryption, upload } = description
    const isStored = hidesScores(description)
    const unsent = missingKeys(encryption.keys, isStored ? single.description.encryption.keys : [])
    // Stored keys serve later runs too, so one full batch is reason enough to add to them.
    const isWorthStoring = isStored && (count >= upload.rows || this.sessions.hasKeysFor(description))
    const pays = isWorthStoring || this.saving > keySetBytes(encryption, unsent)
    return pays ? this.open('bulk', single, description, watch) : single
  }

  private open(
    kind: 'single' | 'bulk',
    single: Session,
    description: PhoenixDescription,
    watch: Watch,
  ): Promise<Session> {
    const keyring = hidesScores(description) ? this.stored : this.temporary
    const opening = this.opened[kind].get(single) ?? this.sessions.open(description, watch, keyring)
    this.opened[kind].set(single, opening)
    return opening
  }
}
