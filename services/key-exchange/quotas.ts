// Limits how much of the store a caller may take. A part is judged by its header, before any of its bytes are read.
//
// A caller's entries are counted in the store for every part, so its limits hold across replicas, except for parts in
// flight to other replicas. The total is too costly to count that often: a replica knows its own changes at once, and
// the others' at its next sweep.

import { LimitError, megabytes } from '../limits/limit-error.js'
import type { KeyStore, StoreEntry } from './store.js'

export interface QuotaLimits {
  readonly callerBytes: number
  readonly totalBytes: number
  /** The most uploads that one caller may have begun and not committed. */
  readonly partialUploads: number
}

export interface Reservation {
  readonly owner: string
  readonly uploadId: string
  readonly partBytes: number
  /** The size of the whole set that the part belongs to. */
  readonly setBytes: number
}

/** An upload this idle gives way to a new one, so a client that crashed does not lock its caller out. */
const ABANDONED_AFTER_MS = 60_000
/** The retry hint at the limit of uploads. It is short, since the others may be about to finish. */
const UPLOADS_RETRY_MS = 1000
/** Only a deletion or an expiry frees bytes, so this hint is long enough to make a client give up. */
const BYTES_RETRY_MS = 600_000

const bytesOf = (entries: StoreEntry[]) => entries.reduce((sum, { bytes }) => sum + bytes, 0)
const partBytesOf = (reservations: Reservation[]) =>
  reservations.reduce((sum, { partBytes }) => sum + partBytes, 0)

export class Quotas {
  private readonly bytesByOwner = new Map<string, number>()
  private readonly inFlight = new Set<Reservation>()
  /** For each count under way, the parts that have been in flight at any time since it began. */
  private readonly overlaps = new Set<Reservation[]>()

  constructor(
    private readonly store: KeyStore,
    private readonly limits: QuotaLimits,
  ) {}

  get storedBytes(): number {
    let total = 0
    for (const bytes of this.bytesByOwner.values()) total += bytes
    return total
  }

  /** Holds room for a part while `write` receives and stores it, or throws RESOURCE_EXHAUSTED. */
  async withRoom(reservation: Reservation, write: () => Promise<void>): Promise<void> {
    try {
      await this.admit(reservation)
      await write()
      this.add(reservation.owner, reservation.partBytes)
    } finally {
      this.inFlight.delete(reservation)
    }
  }

  async recount(owner: string): Promise<StoreEntry[]> {
    const entries = await this.store.entries(owner)
    this.bytesByOwner.delete(owner)
    for (const { bytes } of entries) this.add(owner, bytes)
    return entries
  }

  /** Replaces all counts with those of a listing of the whole store. */
  reset(entries: StoreEntry[]): void {
    this.bytesByOwner.clear()
    for (const { owner, bytes } of entries) this.add(owner, bytes)
  }

  private add(owner: string, bytes: number): void {
    this.bytesByOwner.set(owner, (this.bytesByOwner.get(owner) ?? 0) + bytes)
  }

  private async admit(reservation: Reservation): Promise<void> {
    const overlap = [...this.inFlight]
    this.overlaps.add(overlap)
    const entries = await this.recount(reservation.owner).finally(() => this.overlaps.delete(overlap))
    // The caller's parts that landed during the count may be missing from it.
    const others = [
      ...new Set([...overlap.filter(({ owner }) => owner === reservation.owner), ...this.inFlight]),
    ]
    const refusal = this.refusalOf(reservation, entries, others)
    if (!refusal) {
      this.inFlight.add(reservation)
      for (const parts of this.overlaps) parts.push(reservation)
      return
    }

    const isActive = (id: string) => [reservation, ...others].some(({ uploadId }) => uploadId === id)
    const [abandoned] = entries
      .filter(({ isCommitted, id }) => !isCommitted && !isActive(id))
      .filter(({ touched }) => Date.now() - +touched > ABANDONED_AFTER_MS)
      .sort((a, b) => +a.touched - +b.touched)
    if (!abandoned) throw refusal
    await this.store.delete(abandoned)
    return this.admit(reservation)
  }

  private refusalOf(
    reservation: Reservation,
    entries: StoreEntry[],
    inFlight: Reservation[],
  ): LimitError | undefined {
    const { callerBytes, totalBytes, partialUploads } = this.limits
    const own = inFlight.filter(({ owner }) => owner === reservation.owner)
    const uploads = entries.filter(({ kind }) => kind === 'uploads')
    const begun = new Set([...uploads.map(({ id }) => id), ...own.map(({ uploadId }) => uploadId)])
    const isNew = !begun.has(reservation.uploadId)
    if (isNew && begun.size >= partialUploads) {
      const message = `The caller has ${begun.size} unfinished uploads, and the limit is ${partialUploads}.`
      return new LimitError('partial-uploads', message, UPLOADS_RETRY_MS)
    }

    // A set that cannot fit is refused at its first part. An upload never outgrows its set, however often parts repeat.
    const stored = bytesOf(uploads.filter(({ id }) => id === reservation.uploadId))
    const arriving = partBytesOf(own.filter(({ uploadId }) => uploadId === reservation.uploadId))
    // Parts of one upload may state different sets. Stating a smaller one must not make `needed` negative.
    const unstored = Math.max(0, reservation.setBytes - stored)
    const needed = isNew ? reservation.setBytes : Math.min(reservation.partBytes, unstored - arriving)
    const callerNeeds = bytesOf(entries) + partBytesOf(own) + needed
    if (callerNeeds > callerBytes) {
      const message = `The caller's keys would take ${megabytes(callerNeeds)}, and the limit is ${megabytes(callerBytes)}; delete a key set.`
      return new LimitError('key-quota-mb', message, BYTES_RETRY_MS)
    }
    if (this.storedBytes + partBytesOf(inFlight) + needed > totalBytes) {
      const message = `The key store has no room for ${megabytes(needed)} more under its limit of ${megabytes(totalBytes)}.`
      return new LimitError('key-store-mb', message, BYTES_RETRY_MS)
    }
  }
}
