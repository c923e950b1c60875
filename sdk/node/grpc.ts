import { Metadata, type StatusObject, status } from '@grpc/grpc-js'
import type { VeilError } from '../../common/errors.js'
import { REQUEST_ID_HEADER } from '../../common/grpc/contract.js'
import { FinalError, fromStatus } from '../../common/grpc/status.js'
import { Deliveries } from '../transport/deliveries.js'
import { silent } from '../transport/silence.js'
import {
  type CallSettings,
  LinkError,
  PLAIN_HINT,
  type TlsOptions,
  type Transport,
} from '../transport/transport.js'
import { GrpcLink, PROBE_TIMEOUT_MS } from './grpc-link.js'

/**
 * A call that is quiet for this long checks its own replica. Behind a proxy, one replica can freeze while others keep
 * the link busy.
 */
const QUIET_CALL_MS = 30_000

/** OpenSSL's messages when a server answers a TLS handshake in plain text. */
const NOT_TLS = /wrong version number|packet length too long/

const asIs = (bytes: Buffer) => bytes

function errorOf({ code, details, metadata }: StatusObject, address: string): VeilError {
  const error = fromStatus({ code, details, metadata: metadata.getMap() })
  if (error instanceof FinalError) return error
  // A server or proxy that goes away in mid-call, or gives up on a slow reader, shows as a cancellation or a reset.
  const wasCut =
    code === status.CANCELLED ||
    (code === status.INTERNAL && /RST_STREAM/.test(error.message)) ||
    (code === status.RESOURCE_EXHAUSTED && /^Bandwidth exhausted/.test(error.message))
  if (!wasCut && code !== status.UNAVAILABLE) return error
  return new LinkError(address, inPlainWords(error.message))
}

function inPlainWords(reason: string): string {
  if (NOT_TLS.test(reason)) return `It does not speak TLS. ${PLAIN_HINT}`
  if (reason.includes('ECONNREFUSED'))
    return 'The connection was refused (ECONNREFUSED). Check the address, and that the server is running.'
  return reason
}

export class GrpcTransport implements Transport {
  private link: GrpcLink

  constructor(
    private readonly address: string,
    private readonly tls: TlsOptions | undefined,
  ) {
    this.link = new GrpcLink(address, tls)
  }

  async *call(
    { path, metadata: entries, timeoutMs, signal, onCheck, onAnswer, onDelivered }: CallSettings,
    requests: AsyncIterable<Uint8Array>,
  ): AsyncGenerator<Uint8Array, void> {
    signal.throwIfAborted()
    if (this.link.lost.aborted) this.link = new GrpcLink(this.address, this.tls)
    const { link } = this
    const metadata = new Metadata()
    for (const [name, value] of Object.entries(entries)) metadata.set(name, value)
    const watched = { metadata, onCheck }
    const deadline = timeoutMs ? Date.now() + timeoutMs : undefined
    const call = link.channel.makeBidiStreamRequest(path, asIs, asIs, metadata, { deadline })
    const deliveries = new Deliveries(onDelivered)

    const ended = new AbortController()
    const fail = (error?: unknown) => {
      ended.abort(error)
      call.cancel()
    }
    const cancel = () => fail(signal.aborted ? signal.reason : link.lost.reason)
    for (const source of [signal, link.lost]) source.addEventListener('abort', cancel)
    const unwatch = link.watch(watched)

    let responses = 0
    let hasStatus = false
    const quiet: NodeJS.Timeout = setTimeout(async () => {
      const before = responses
      const isAlive = (await link.check(watched)) || responses > before
      if (hasStatus) return
      if (isAlive) quiet.refresh()
      else fail(silent(this.address, QUIET_CALL_MS + PROBE_TIMEOUT_MS))
    }, QUIET_CALL_MS).unref()

    call.once('metadata', () => onAnswer?.())
    // The status says all that the `error` event does, and only once.
    call.on('error', () => {})
    call.once('status', (outcome: StatusObject) => {
      hasStatus = true
      clearTimeout(quiet)
      unwatch()
      link.lost.removeEventListener('abort', cancel)
      if (outcome.metadata.get(REQUEST_ID_HEADER).length > 0) onAnswer?.()
      const error = outcome.code === status.OK ? undefined : errorOf(outcome, this.address)
      if (!(error instanceof LinkError) && error?.code !== 'DEADLINE_EXCEEDED') deliveries.confirm()
      if (error) ended.abort(error)
    })

    let release = () => {}
    ended.signal.addEventListener('abort', () => release())
    const sendAll = async () => {
      for await (const { buffer, byteOffset, length } of requests) {
        if (ended.signal.aborted) return
        const confirm = deliveries.expect()
        // The callback never comes on a call that has died.
        await new Promise<void>((resolve) => {
          release = resolve
          call.write(Buffer.from(buffer, byteOffset, length), resolve)
        })
        if (ended.signal.aborted) return
        link.wrote(length, watched, confirm)
      }
      call.end()
    }
    sendAll().catch(fail)

    try {
      for await (const bytes of call.iterator({ destroyOnReturn: false })) {
        responses++
        if (!hasStatus) quiet.refresh()
        yield bytes
      }
      ended.signal.throwIfAborted()
    } catch (error) {
      throw ended.signal.reason ?? error
    } finally {
      signal.removeEventListener('abort', cancel)
      fail()
    }
  }

  close(): void {
    this.link.close()
  }
}
