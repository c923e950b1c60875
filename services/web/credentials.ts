// Builds the metadata of a call over a WebSocket. No proxy sees inside a frame, so none can strip a forged header from
// one. Only the headers named here are taken from the frame, and those that a proxy vouches for come only from the
// handshake.

import { randomUUID } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { TLSSocket } from 'node:tls'
import { Metadata } from '@grpc/grpc-js'
import { VeilError } from '../../common/errors.js'
import { OWN_REQUEST_ID_HEADER, REQUEST_ID_HEADER } from '../../common/grpc/contract.js'
import type { WebMetadata } from '../../common/web/framing.js'
import { FORWARDED_HEADER } from '../identity/certificates.js'
import type { CallSetup } from './call.js'

export function metadataOf({ headers }: IncomingMessage, own: WebMetadata): Metadata {
  const entries = {
    authorization: own.authorization ?? headers.authorization,
    traceparent: own.traceparent ?? headers.traceparent,
    tracestate: own.tracestate ?? headers.tracestate,
    // A proxy's id names the whole socket, so it cannot stand for a call's.
    [OWN_REQUEST_ID_HEADER]: own[OWN_REQUEST_ID_HEADER] ?? own[REQUEST_ID_HEADER] ?? randomUUID(),
    [REQUEST_ID_HEADER]: headers[REQUEST_ID_HEADER],
    [FORWARDED_HEADER]: headers[FORWARDED_HEADER],
  }
  const metadata = new Metadata()
  for (const [name, value] of Object.entries(entries)) {
    try {
      if (value !== undefined) metadata.set(name, String(value))
    } catch {
      // grpc-js quotes the value, which may be the token.
      throw new VeilError('INVALID_ARGUMENT', `Metadata ${name} has characters that gRPC forbids.`)
    }
  }
  return metadata
}

export function authContextOf({ socket }: IncomingMessage): CallSetup['authContext'] {
  return socket instanceof TLSSocket && socket.authorized
    ? { transportSecurityType: 'ssl', sslPeerCertificate: socket.getPeerCertificate() }
    : {}
}
