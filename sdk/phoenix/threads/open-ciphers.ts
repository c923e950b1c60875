import { nextTurn } from '#platform/event-loop'
import type { CkksParameters } from '../../../common/ckks/parameters.js'
import { VeilError } from '../../../common/errors.js'
import { Cipher, type Upcoming } from '../crypto/index.js'
import type { SealContexts } from '../crypto/seal-contexts.js'

/** The ciphers that are open in a thread's one node-seal instance, by key id. */
export class OpenCiphers {
  private readonly ciphers = new Map<number, Cipher>()
  /** What each cipher should prepare, in the order in which they take turns. */
  private readonly pending = new Map<number, Upcoming>()
  private isPreparing = false

  constructor(private readonly contexts: SealContexts) {}

  open(id: number, parameters: CkksParameters, secretKey: Uint8Array): void {
    try {
      this.ciphers.set(id, new Cipher(this.contexts, parameters, secretKey))
    } finally {
      secretKey.fill(0)
    }
  }

  get(id: number): Cipher {
    const cipher = this.ciphers.get(id)
    if (!cipher) throw new VeilError('CANCELLED', 'The client is closed.')
    return cipher
  }

  prepare(id: number, upcoming: Upcoming): void {
    this.pending.set(id, upcoming)
    if (!this.isPreparing) void this.prepareAll()
  }

  release(id: number): void {
    this.ciphers.get(id)?.release()
    this.ciphers.delete(id)
  }

  wipe(): void {
    this.contexts.seal.wipe()
    for (const id of this.ciphers.keys()) this.release(id)
  }

  /** Prepares one step in each turn of the event loop, so that an arriving call goes first. */
  private async prepareAll(): Promise<void> {
    this.isPreparing = true
    for (await nextTurn(); this.pending.size > 0; await nextTurn()) {
      const [[id, upcoming]] = this.pending
      this.pending.delete(id)
      try {
        if (this.ciphers.get(id)?.prepareStep(upcoming)) this.pending.set(id, upcoming)
      } catch {
        // The fault shows again in the call that needs this work.
      }
    }
    this.isPreparing = false
  }
}
