// Binding a server to HOST:PORT. Each function gives the address with the port that was chosen, if 0 was asked for.

import { once } from 'node:events'
import type { AddressInfo, Server } from 'node:net'
import { promisify } from 'node:util'
import type { Server as GrpcServer, ServerCredentials } from '@grpc/grpc-js'
import { messageOf, VeilError } from '../errors.js'
import { hostOf, portOf } from '../hosts.js'

export function listenHttp(server: Server, address: string): Promise<string> {
  return bound(address, async () => {
    await once(server.listen(portOf(address), hostOf(address)), 'listening')
    return (server.address() as AddressInfo).port
  })
}

export function bindGrpc(
  server: GrpcServer,
  address: string,
  credentials: ServerCredentials,
): Promise<string> {
  return bound(address, () => promisify(server.bindAsync).call(server, address, credentials))
}

async function bound(address: string, bind: () => Promise<number>): Promise<string> {
  try {
    return address.replace(/:\d+$/, `:${await bind()}`)
  } catch (cause) {
    throw new VeilError('UNAVAILABLE', `Cannot listen on ${address}: ${messageOf(cause)}`, { cause })
  }
}
