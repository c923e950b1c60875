// Envoy, and so Istio, counts UNIMPLEMENTED, INTERNAL and DEADLINE_EXCEEDED against a replica when they come in a
// response's headers. grpc-js puts them there for a caller's own mistakes, such as an unknown method or a message that
// cannot be read, so three such calls from anyone would eject a healthy replica. They go in trailers instead.

import type { Http2Server } from 'node:http2'
import { REQUEST_ID_HEADER } from '../common/grpc/contract.js'

/**
 * Moves grpc-js's own refusals into trailers. A status with a request id is Veil's, and `ResponseHeaders` has already
 * placed it.
 */
export function keepRefusalsInTrailers(http2: Http2Server): void {
  http2.prependListener('stream', (stream) => {
    const respond = stream.respond.bind(stream)
    stream.respond = (headers = {}, options) => {
      if (!('grpc-status' in headers) || REQUEST_ID_HEADER in headers) return respond(headers, options)
      const { ':status': status, 'content-type': type, ...trailers } = headers
      respond({ ':status': status, 'content-type': type }, { waitForTrailers: true })
      stream.once('wantTrailers', () => stream.sendTrailers(trailers)).end()
    }
  })
}
