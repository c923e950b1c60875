import { messageOf, VeilError } from './errors.js'

export function portOf(address: string): number {
  return Number(address.split(':').at(-1))
}

export function withPort(address: string, port: number): string {
  return address.replace(/:\d+$/, `:${port}`)
}

export function cannotListen(address: string, cause: unknown): VeilError {
  return new VeilError('UNAVAILABLE', `Cannot listen on ${address}: ${messageOf(cause)}`, { cause })
}
