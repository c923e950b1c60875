import { randomUUID } from 'node:crypto'
import type { Metadata } from '@grpc/grpc-js'
import { OWN_REQUEST_ID_HEADER, REQUEST_ID_HEADER } from '../common/grpc/contract.js'

export interface RequestIds {
  /** The id that the caller knows the call by. */
  readonly requestId: string
  /** The id in a gateway's own log, if it replaced the caller's. */
  readonly proxyRequestId?: string
}

const REQUEST_ID = /^[\w.-]{1,128}$/

export function idsOf(metadata: Metadata): RequestIds {
  const [own, forwarded] = [OWN_REQUEST_ID_HEADER, REQUEST_ID_HEADER].map(
    (name) => REQUEST_ID.exec(String(metadata.get(name)[0] ?? ''))?.[0],
  )
  const requestId = own ?? forwarded ?? randomUUID()
  return { requestId, proxyRequestId: forwarded === requestId ? undefined : forwarded }
}
