// The client's side of the KeyExchange service.

import { Mutex, Semaphore } from 'async-mutex'
import { allowManyListeners } from '#platform/event-loop'
import { KEY_SET_HEADER, KeyExchange } from '../../common/grpc/contract.js'
import { keysToWire, modelRef } from '../../common/grpc/descriptions.js'
import { hasCode } from '../../common/grpc/status.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { PART_BYTES, partSize } from '../../common/key-sets.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { type CallOptions, type Connection, QUICK_CALL_TIMEOUT_MS, type Traffic } from '../connection.js'
import { SLOWEST_BYTES_PER_MS } from '../transport/transport.js'
import type { Watch } from './progress.js'
import type { Increment, SavedKeys } from './saved-keys.js'

/** Enough for the slowest link. */
const PART_TIMEOUT_MS = QUICK_CALL_TIMEOUT_MS + PART_BYTES / SLOWEST_BYTES_PER_MS
/** A round fails when the server loses parts that it had accepted, which does not happen often in a row. */
const MAX_ROUNDS = 3
/** Increments that are asked about, or deleted, at once. A server allows a caller 64 calls by default. */
const PARALLEL_CALLS = 16

/** Every call about one secret's keys is routed by its first increment, so a proxy's choice holds as they grow. */
function routedBy({ id }: Increment, signal: AbortSignal | undefined): CallOptions {
  return { signal, headers: { [KEY_SET_HEADER]: id } }
}

/** Takes all the increments of one secret, in order. */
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

/** Brings increments of one secret from the vault to the server, in the background. The first failure ends them all. */
export class KeyUpload {
  private readonly stopping = new AbortController()
  private readonly options: CallOptions
  private readonly places = new Semaphore(PARALLEL_CALLS)
  /** One part travels at a time, so that a break loses no more than that. */
  private readonly link = new Mutex()
  private readonly begun = new Map<Increment['id'], Promise<void>>()
  private failure?: { error: unknown }
  /** Of the increments that the server lacks, those still to be made included, and of their parts that it has. */
  private readonly bytes = { lacking: 0, unmade: 0, arrived: 0 }
  hasReported = false

  constructor(
    private readonly connection: Connection,
    private readonly description: PhoenixDescription,
    first: Increment,
    private readonly saved: SavedKeys,
    private readonly traffic: Traffic,
    private readonly watch: Watch,
  ) {
    const signal = AbortSignal.any([this.stopping.signal, ...(watch.signal ? [watch.signal] : [])])
    allowManyListeners(signal)
    this.options = routedBy(first, signal)
  }

  /** Starts on those that it has not seen. The server is not asked about `made`, which is new. */
  add(increments: readonly Increment[], made: Increment | undefined, unmadeBytes: number): void {
    if (this.failure) throw this.failure.error
    this.bytes.unmade = unmadeBytes
    for (const increment of increments.filter(({ id }) => !this.begun.has(id))) {
      this.bytes.lacking += increment.bytes
      const delivery = this.places.runExclusive(() => this.deliver(increment, increment.id === made?.id))
      this.begun.set(
        increment.id,
        delivery.catch((error) => {
          this.failure ??= { error }
          this.stopping.abort()
        }),
      )
    }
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

  /** Sends whichever parts the server lacks, and commits them. */
  private async deliver(increment: Increment, isNew: boolean): Promise<void> {
    const { connection, options, bytes } = this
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
          if (!status?.partsReceived.includes(index)) await this.sendPart(increment, index)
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

  private async sendPart(increment: Increment, index: number): Promise<void> {
    this.options.signal?.throwIfAborted()
    this.report(0)
    const { digest, bytes } = await this.saved.readPart(increment, index)
    const header = { ...this.termsOf(increment), index, digest }
    let arrived = 0
    await this.connection.ask(KeyExchange.UploadKeyPart, () => [{ header }, ...chunksOf(bytes)], {
      // A retry starts again from none.
      onDelivered: ({ chunk }) => {
        arrived = chunk ? arrived + chunk.length : 0
        this.report(arrived)
      },
      ...this.options,
      traffic: this.traffic,
      timeoutMs: PART_TIMEOUT_MS,
    })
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
