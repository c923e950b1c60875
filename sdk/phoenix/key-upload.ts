// The client's side of the KeyExchange service.

import { Mutex, Semaphore } from 'async-mutex'
import { allowManyListeners } from '#platform/event-loop'
import { KEY_SET_HEADER, KeyExchange } from '../../common/grpc/contract.js'
import { keysToWire, modelRef } from '../../common/grpc/descriptions.js'
import { hasCode } from '../../common/grpc/status.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { type KeyPart, PART_BYTES, partSize } from '../../common/key-sets.js'
import { free } from '../../common/memory.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { throwIfAborted } from '../../common/waiting.js'
import { type CallOptions, type Connection, QUICK_CALL_TIMEOUT_MS, type Traffic } from '../connection.js'
import { SLOWEST_BYTES_PER_MS } from '../transport/transport.js'
import type { NewIncrement } from './key-maker.js'
import type { Watch } from './progress.js'
import type { Increment, SavedKeys } from './saved-keys.js'

/** Long enough to upload a part over the slowest supported link. */
const PART_TIMEOUT_MS = QUICK_CALL_TIMEOUT_MS + PART_BYTES / SLOWEST_BYTES_PER_MS
/** How often an increment is uploaded, if the server keeps losing parts that it had accepted. */
const MAX_ROUNDS = 3
/** How many increments are queried or deleted at once. A server allows a caller 64 calls by default. */
const PARALLEL_CALLS = 16

/**
 * Routes a call by the secret's first increment, so that a load balancer keeps choosing the same replica as the set
 * grows.
 */
function routedBy({ id }: Increment, signal: AbortSignal | undefined): CallOptions {
  return { signal, headers: { [KEY_SET_HEADER]: id } }
}

/** Deletes one secret's increments from the server. `held` must be all of them, in order. */
export async function deleteFromServer(
  connection: Connection,
  held: readonly Increment[],
  signal?: AbortSignal,
): Promise<void> {
  for (let start = 0; start < held.length; start += PARALLEL_CALLS) {
    const deletions = held
      .slice(start, start + PARALLEL_CALLS)
      .map(({ id: keySetId, uploadId }) =>
        connection.ask(KeyExchange.DeleteKeySet, () => [{ keySetId, uploadId }], routedBy(held[0], signal)),
      )
    await Promise.all(deletions)
  }
}

/** Uploads one secret's increments from the vault in the background. The first failure ends them all. */
export class KeyUpload {
  private readonly stopping = new AbortController()
  private readonly signal: AbortSignal
  private readonly places = new Semaphore(PARALLEL_CALLS)
  /** One part travels at a time, so that a break loses no more than that. */
  private readonly link = new Mutex()
  private readonly begun = new Map<Increment['id'], Promise<void>>()
  /** New parts that wait in memory, by digest. Past `PART_BYTES` in all, they are read from the vault instead. */
  private readonly waiting = new Map<string, KeyPart>()
  private failure?: { error: unknown }
  /**
   * For progress: the bytes of the increments that the server lacks, of the keys still to be made, and of the parts
   * that have arrived.
   */
  private readonly bytes = { lacking: 0, unmade: 0, arrived: 0 }
  hasReported = false

  constructor(
    private readonly connection: Connection,
    private readonly description: PhoenixDescription,
    private readonly saved: SavedKeys,
    private readonly traffic: Traffic,
    private readonly watch: Watch,
  ) {
    this.signal = AbortSignal.any([this.stopping.signal, ...(watch.signal ? [watch.signal] : [])])
    allowManyListeners(this.signal)
  }

  /** Sets the bytes of the keys that are still to be made, so that progress counts them. */
  expect(unmadeBytes: number): void {
    this.bytes.unmade = unmadeBytes
  }

  /**
   * Starts on a saved increment, which the server may already have in whole or in part. `first` is the secret's first
   * increment.
   */
  addSaved(increment: Increment, first: Increment): void {
    if (!this.begun.has(increment.id)) this.begin(increment, first, false)
  }

  addMade({ increment, onlyPart }: NewIncrement, first: Increment): void {
    this.bytes.unmade -= increment.bytes
    if (onlyPart) {
      const held = [...this.waiting.values()].reduce((sum, { bytes }) => sum + bytes.length, increment.bytes)
      if (held <= PART_BYTES) this.waiting.set(onlyPart.digest, onlyPart)
      else free(onlyPart.bytes)
    }
    this.begin(increment, first, true)
  }

  async finish(): Promise<void> {
    await Promise.all(this.begun.values())
    if (this.failure) throw this.failure.error
  }

  /** Cancels what is unfinished. */
  async stop(): Promise<void> {
    this.stopping.abort()
    await Promise.all(this.begun.values())
  }

  private begin(increment: Increment, first: Increment, isNew: boolean): void {
    if (this.failure) throw this.failure.error
    this.bytes.lacking += increment.bytes
    const delivery = this.places
      .runExclusive(() => this.deliver(increment, isNew, routedBy(first, this.signal)))
      .catch((error) => {
        this.failure ??= { error }
        this.stopping.abort()
      })
    this.begun.set(increment.id, delivery)
  }

  /** Sends whichever parts the server lacks, and commits them. */
  private async deliver(increment: Increment, isNew: boolean, options: CallOptions): Promise<void> {
    const { connection, bytes } = this
    const request = { ...this.termsOf(increment), keySetId: increment.id }
    for (let round = 1; ; round++) {
      const status =
        isNew && round === 1
          ? undefined
          : await connection.ask(KeyExchange.GetKeySetStatus, () => [request], options)
      if (status?.state === 'KEY_SET_STATE_READY') {
        bytes.lacking -= increment.bytes
        return
      }
      await this.link.runExclusive(async () => {
        for (const index of increment.partDigests.keys()) {
          if (!status?.partsReceived.includes(index)) await this.sendPart(increment, index, options)
          bytes.arrived += partSize(increment.bytes, index)
        }
      })
      try {
        await connection.ask(KeyExchange.CommitKeySet, () => [request], options)
        return
      } catch (error) {
        if (round === MAX_ROUNDS || !hasCode(error, 'FAILED_PRECONDITION', 'DATA_LOSS')) throw error
        bytes.arrived -= increment.bytes
      }
    }
  }

  private async sendPart(increment: Increment, index: number, options: CallOptions): Promise<void> {
    throwIfAborted(this.signal)
    this.report(0)
    const waiting = this.waiting.get(increment.partDigests[index])
    const { digest, bytes } = waiting ?? (await this.saved.readPart(increment, index))
    const header = { ...this.termsOf(increment), index, digest }
    let arrived = 0
    await this.connection.ask(KeyExchange.UploadKeyPart, () => [{ header }, ...chunksOf(bytes)], {
      // The header has no chunk, so a retry's header resets the count.
      onDelivered: ({ chunk }) => {
        arrived = chunk ? arrived + chunk.length : 0
        this.report(arrived)
      },
      ...options,
      traffic: this.traffic,
      timeoutMs: PART_TIMEOUT_MS,
    })
    // Only parts held here are freed. A vault may give a view of memory that is not the SDK's.
    if (this.waiting.delete(digest)) free(bytes)
  }

  private report(ofPart: number): void {
    const { lacking, unmade, arrived } = this.bytes
    this.hasReported = true
    this.watch.onProgress?.({ stage: 'uploading keys', fraction: (arrived + ofPart) / (lacking + unmade) })
  }

  private termsOf({ uploadId, keys = [] }: Increment) {
    return { model: modelRef(this.description), uploadId, keys: keysToWire(keys) }
  }
}
