// The client's side of the KeyExchange service.

import { KEY_SET_HEADER, KeyExchange } from '../../common/grpc/contract.js'
import { keysToWire, modelRef } from '../../common/grpc/descriptions.js'
import { hasCode } from '../../common/grpc/status.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { type KeyPart, PART_BYTES } from '../../common/key-sets.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { type CallOptions, type Connection, QUICK_CALL_TIMEOUT_MS, type Traffic } from '../connection.js'
import { SLOWEST_BYTES_PER_MS } from '../transport/transport.js'
import type { Watch } from './progress.js'
import type { Increment, SavedKeys } from './saved-keys.js'

/** Enough for the slowest link. */
const PART_TIMEOUT_MS = QUICK_CALL_TIMEOUT_MS + PART_BYTES / SLOWEST_BYTES_PER_MS
/** A round fails when the server loses parts that it had accepted, which does not happen often in a row. */
const MAX_ROUNDS = 3

/** The `id` is absent while the keys are still being made. */
type UploadRef = Pick<Increment, 'uploadId' | 'keys'> & { id?: string }

/** Every call about one secret's keys is routed by its first increment, so a proxy's choice holds as they grow. */
function routedBy({ id, uploadId }: UploadRef, signal: AbortSignal | undefined): CallOptions {
  return { signal, headers: { [KEY_SET_HEADER]: id ?? uploadId } }
}

export async function deleteFromServer(
  connection: Connection,
  upload: UploadRef,
  first: UploadRef,
  signal?: AbortSignal,
): Promise<void> {
  const request = { keySetId: upload.id, uploadId: upload.uploadId }
  await connection.ask(KeyExchange.DeleteKeySet, () => [request], routedBy(first, signal))
}

export class KeyUpload {
  /** `first` is absent when the first increment is the one being made. */
  constructor(
    private readonly connection: Connection,
    private readonly description: PhoenixDescription,
    private readonly first: Increment | undefined,
    private readonly traffic: Traffic,
    private readonly watch: Watch,
  ) {}

  /** `onArrival` is told how many of the part's bytes the server has. A retry starts again from none. */
  async sendPart(
    upload: UploadRef,
    { index, digest, bytes }: KeyPart,
    onArrival: (bytes: number) => void,
  ): Promise<void> {
    const header = { ...this.termsOf(upload), index, digest }
    let arrived = 0
    await this.connection.ask(KeyExchange.UploadKeyPart, () => [{ header }, ...chunksOf(bytes)], {
      onDelivered({ chunk }) {
        arrived = chunk ? arrived + chunk.length : 0
        onArrival(arrived)
      },
      ...this.optionsFor(upload),
      traffic: this.traffic,
      timeoutMs: PART_TIMEOUT_MS,
    })
  }

  remove(upload: UploadRef): Promise<void> {
    return deleteFromServer(this.connection, upload, this.first ?? upload, this.watch.signal)
  }

  /** Sends whichever parts of these increments the server lacks, and commits them. */
  async finish(increments: readonly Increment[], saved: SavedKeys): Promise<void> {
    const total = increments.reduce((sum, { bytes }) => sum + bytes, 0)
    let before = 0
    for (const increment of increments) {
      await this.finishOne(increment, async (index) => {
        const report = (arrived: number) => this.report((before + index * PART_BYTES + arrived) / total)
        report(0)
        await this.sendPart(increment, await saved.readPart(increment, index), report)
      })
      before += increment.bytes
    }
  }

  report(fraction: number): void {
    this.watch.onProgress?.({ stage: 'uploading keys', fraction })
  }

  private async finishOne(increment: Increment, send: (index: number) => Promise<void>): Promise<void> {
    const request = { ...this.termsOf(increment), keySetId: increment.id }
    const options = this.optionsFor(increment)
    for (let round = 1; ; round++) {
      const status = await this.connection.ask(KeyExchange.GetKeySetStatus, () => [request], options)
      if (status.state === 'KEY_SET_STATE_READY') return
      for (const index of increment.partDigests.keys()) {
        if (!status.partsReceived.includes(index)) await send(index)
      }
      try {
        await this.connection.ask(KeyExchange.CommitKeySet, () => [request], options)
        return
      } catch (error) {
        if (round === MAX_ROUNDS || !hasCode(error, 'FAILED_PRECONDITION', 'DATA_LOSS')) throw error
      }
    }
  }

  private termsOf({ uploadId, keys = [] }: UploadRef) {
    return { model: modelRef(this.description), uploadId, keys: keysToWire(keys) }
  }

  private optionsFor(upload: UploadRef): CallOptions {
    return routedBy(this.first ?? upload, this.watch.signal)
  }
}
