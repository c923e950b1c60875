// The five things that the key store asks of S3, under one prefix, each with a time limit.

import {
  CopyObjectCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
  type S3ClientConfig,
} from '@aws-sdk/client-s3'
import type { Logger } from 'pino'
import { messageOf, VeilError } from '../../common/errors.js'

/** A store that hangs must be reported before the SDK's own 30 seconds pass. */
const REQUEST_TIMEOUT_MS = 15_000

export interface ListedObject {
  readonly name: string
  readonly size: number
  readonly modified: Date
}

export class Bucket {
  private readonly client: S3Client

  private constructor(
    private readonly bucket: string,
    private readonly prefix: string,
    config: S3ClientConfig,
    private readonly log: Logger,
  ) {
    // The AWS SDK's notice about Node 20 would break into a log of JSON lines.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true'
    this.client = new S3Client({
      // Servers other than Amazon's seldom have a host name for each bucket.
      forcePathStyle: config.endpoint !== undefined,
      // Every part is checked against its SHA-256 when it is read, and not every server knows Amazon's checksums.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      // Waiting for `100 Continue` costs a round trip for each part, and seconds where a proxy does not answer it.
      expectContinueHeader: false,
      ...config,
    })
  }

  /** Opens s3://BUCKET/PREFIX, and fails with S3's own words unless it can be listed. */
  static async open(url: string, config: S3ClientConfig, log: Logger): Promise<Bucket> {
    const [, name, path = ''] = /^s3:\/\/([^/]+)(?:\/(.*))?$/i.exec(url) ?? []
    if (!name)
      throw new VeilError('INVALID_ARGUMENT', `The key store must be s3://BUCKET/PREFIX, not "${url}".`)
    const folders = path.split('/').filter(Boolean)
    const bucket = new Bucket(name, folders.map((folder) => `${folder}/`).join(''), config, log)
    try {
      const probe = new ListObjectsV2Command({ Bucket: name, Prefix: bucket.prefix, MaxKeys: 1 })
      await bucket.client.send(probe, { abortSignal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) })
    } catch (cause) {
      bucket.close()
      throw new VeilError('UNAVAILABLE', `Cannot open the key store ${url}: ${messageOf(cause)}`, { cause })
    }
    return bucket
  }

  async put(name: string, Body: Uint8Array | string): Promise<void> {
    await this.request((limit) => this.client.send(new PutObjectCommand({ ...this.at(name), Body }), limit))
  }

  get(name: string): Promise<{ bytes: Uint8Array; modified: Date } | undefined> {
    return this.request(async (limit) => {
      const { Body, LastModified } = await this.client.send(new GetObjectCommand(this.at(name)), limit)
      return Body && { bytes: await Body.transformToByteArray(), modified: LastModified as Date }
    })
  }

  /** Copies an object within S3, so that no byte passes through this server. Gives false if the source is gone. */
  async copy(source: string, target: string): Promise<boolean> {
    const command = new CopyObjectCommand({
      ...this.at(target),
      CopySource: `${this.bucket}/${this.prefix}${source}`.split('/').map(encodeURIComponent).join('/'),
      // Without it S3 refuses to copy an object onto itself, which is how its time is renewed.
      MetadataDirective: 'REPLACE',
    })
    const copied = await this.request((limit) =>
      this.client.send(command, limit).catch(async (error) => {
        // Servers differ on the error for a missing source: SeaweedFS says InvalidArgument.
        if (error.name !== 'InvalidArgument' || !(await this.list(source).next()).done) throw error
      }),
    )
    return copied !== undefined
  }

  async delete(name: string): Promise<void> {
    await this.request((limit) => this.client.send(new DeleteObjectCommand(this.at(name)), limit))
  }

  /** The objects whose names start with `start`, a page at a time. */
  async *list(start: string): AsyncGenerator<ListedObject> {
    let ContinuationToken: string | undefined
    do {
      const query = { Bucket: this.bucket, Prefix: this.prefix + start, ContinuationToken }
      const page = await this.request((limit) => this.client.send(new ListObjectsV2Command(query), limit))
      for (const { Key = '', Size = 0, LastModified } of page?.Contents ?? []) {
        yield { name: Key.slice(this.prefix.length), size: Size, modified: LastModified as Date }
      }
      ContinuationToken = page?.NextContinuationToken
    } while (ContinuationToken)
  }

  close(): void {
    this.client.destroy()
  }

  private at(name: string): { Bucket: string; Key: string } {
    return { Bucket: this.bucket, Key: this.prefix + name }
  }

  /**
   * Sends a request with a time limit. Gives undefined for a missing object. Any other failure is logged, and thrown as
   * UNAVAILABLE so that the caller retries.
   */
  private async request<T>(
    send: (limit: { abortSignal: AbortSignal }) => Promise<T>,
  ): Promise<T | undefined> {
    const limit = new AbortController()
    const timer = setTimeout(() => limit.abort(), REQUEST_TIMEOUT_MS)
    try {
      return await send({ abortSignal: limit.signal })
    } catch (cause) {
      if ((cause as Error).name === 'NoSuchKey') return undefined
      const reason = limit.signal.aborted ? `no answer in ${REQUEST_TIMEOUT_MS} ms` : String(cause)
      this.log.error({ reason }, 'key store request failed')
      throw new VeilError('UNAVAILABLE', 'The key store is unavailable; try again.', { cause })
    } finally {
      clearTimeout(timer)
    }
  }
}
