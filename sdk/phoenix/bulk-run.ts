// One run of `predictStream`: whether a batch goes in bulk, and under which keys.
//
// A server can craft a result whose table of scores spells out the secret key, and tables get shared. So scores and
// values go in bulk under a secret that lasts for the run alone. A verdict is a few bits, and uses the stored secret.

import { missingKeys } from '../../common/ckks/keys.js'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { inBulk, type PhoenixDescription } from '../../common/models/description.js'
import { planCost } from '../../common/models/traffic.js'
import type { Keyring } from './keyring.js'
import type { Watch } from './progress.js'
import type { Session, Sessions } from './sessions.js'

export class BulkRun {
  private readonly temporary: Keyring
  /** By the single session of the same renewal, so that the next renewal checks these keys too. */
  private readonly opened = new WeakMap<Session, Session>()
  /** The bytes that bulk calls save on all of the run's batches so far. */
  private saving = 0

  constructor(
    private readonly sessions: Sessions,
    private readonly stored: Keyring,
  ) {
    this.temporary = stored.temporary()
  }

  /** A run's length is unknown, so it turns to bulk once that would have saved the bytes of the keys that it needs. */
  async sessionFor(count: number, single: Session, watch: Watch): Promise<Session> {
    const description = count > 1 && inBulk(single.description)
    if (!description) return single
    const saving = count * bytesOf(single.description) - bytesOf(description)
    if (saving <= 0) return single
    this.saving += saving
    const known = this.opened.get(single)
    if (known) return known

    const { certificate, encryption, upload } = description
    const unsent = missingKeys(encryption.keys, certificate ? single.description.encryption.keys : [])
    // Stored keys serve later runs too, so one full batch is reason enough to add to them.
    const isWorthStoring = certificate && (count >= upload.rows || this.sessions.hasKeysFor(description))
    if (!isWorthStoring && this.saving <= keySetBytes(encryption, unsent)) return single
    const session = await this.sessions.open(description, watch, certificate ? this.stored : this.temporary)
    this.opened.set(single, session)
    return session
  }

  end(): Promise<void> {
    return this.stored.destroy(this.temporary)
  }
}

function bytesOf(description: PhoenixDescription): number {
  const { bytesSent, bytesReceived } = planCost(description)
  return bytesSent + bytesReceived
}
