// What goes with a call: the app's metadata, the call's own headers, and the bearer token.

import { Metadata } from '@grpc/grpc-js'
import { VeilError } from '../common/errors.js'
import { OWN_REQUEST_ID_HEADER, REQUEST_ID_HEADER } from '../common/grpc/contract.js'

export interface MetadataOptions {
  /** A bearer token, or a function that is asked for one before each call. */
  token?: string | (() => string | Promise<string>)
  /** Sent with every call. */
  metadata?: Record<string, string>
}

async function currentToken(token: MetadataOptions['token']): Promise<string | undefined> {
  try {
    return typeof token === 'function' ? await token() : token
  } catch (cause) {
    throw new VeilError('UNAUTHENTICATED', 'The token function failed.', { cause })
  }
}

export async function metadataFor(
  options: MetadataOptions,
  headers: Record<string, string> = {},
): Promise<Metadata> {
  const bearer = await currentToken(options.token)
  const requestId = headers[REQUEST_ID_HEADER]
  const entries = {
    ...options.metadata,
    ...headers,
    ...(requestId && { [OWN_REQUEST_ID_HEADER]: requestId }),
    ...(bearer && { authorization: `Bearer ${bearer}` }),
  }
  const metadata = new Metadata()
  for (const [name, value] of Object.entries(entries)) {
    try {
      metadata.set(name, value)
    } catch {
      // grpc-js quotes the value, which may be the token.
      throw new VeilError(
        'INVALID_ARGUMENT',
        `Metadata ${JSON.stringify(name)} has characters that gRPC forbids.`,
      )
    }
  }
  return metadata
}
