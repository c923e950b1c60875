// Decides when a response's headers are sent. A load balancer judges a replica by headers, and never by trailers. So
// they are held back until there is a response, and the server's own fault goes out in them, as gRPC's trailers-only
// response.

import { Metadata, type StatusObject } from '@grpc/grpc-js'
import { REQUEST_ID_HEADER } from '../common/grpc/contract.js'
import { isServerFault } from './faults.js'
import type { IncomingCall } from './limits/paced-call.js'

const FIRST_REQUEST_WAIT_MS = 250

export class ResponseHeaders {
  private isSettled = false

  constructor(
    private readonly call: Pick<IncomingCall, 'sendMetadata'>,
    private readonly requestId: string,
    private readonly isFailing: boolean,
  ) {}

  send(): void {
    if (this.isSettled) return
    this.isSettled = true
    const headers = new Metadata()
    headers.set(REQUEST_ID_HEADER, this.requestId)
    this.call.sendMetadata(headers)
  }

  /**
   * Sends the headers before a response. Gives false, to drop it, for progress that would hide a likely fault from the
   * load balancer.
   */
  admits(response: unknown): boolean {
    if (this.isFailing && !this.isSettled && (response as { progress?: unknown }).progress) return false
    this.send()
    return true
  }

  /** Sends the headers first unless the failure is the server's fault, and gives the status to end the call with. */
  before(failure: StatusObject): StatusObject {
    if (!isServerFault(failure.code)) this.send()
    if (!this.isSettled) failure.metadata.set(REQUEST_ID_HEADER, this.requestId)
    this.isSettled = true
    return failure
  }

  /**
   * Passes the requests on, and sends the headers early if the first is late. Some clients send nothing on a two-way
   * stream until they have them.
   */
  async *sendIfAwaited<Request>(requests: AsyncIterableIterator<Request>): AsyncGenerator<Request, void> {
    const timer = setTimeout(() => this.send(), FIRST_REQUEST_WAIT_MS)
    const first = await requests.next().finally(() => clearTimeout(timer))
    if (first.done) return
    yield first.value
    yield* requests
  }
}
