// `veil proxy`: the Open Inference Protocol (KServe v2) in front of the SDK, on the trusted side.

import type { Logger } from 'pino'
import type { VeilClient } from '../sdk/index.js'
import { ProxyCalls } from './calls.js'
import { listenGrpc } from './grpc.js'
import { AccessGuard, type GuardSettings } from './guards.js'
import type { ReadImage } from './inputs.js'
import type { ModelSettings } from './models.js'
import type { Port } from './port.js'
import { listenRest } from './rest.js'
import { InferenceService } from './service.js'

/** Within the 30 s that Kubernetes gives a pod to stop. */
const DRAIN_MS = 20_000

export interface ProxySettings extends GuardSettings, ModelSettings {
  readonly httpListen?: string
  readonly grpcListen?: string
  readonly requestMb: number
  readonly requests: number
}

export interface ProxyAddresses {
  readonly httpAddress?: string
  readonly grpcAddress?: string
}

export interface RunningProxy {
  readonly addresses: ProxyAddresses
  /** Lets requests in progress finish, for a while. The client stays open. */
  close(): Promise<void>
}

export async function startProxy(
  client: VeilClient,
  settings: ProxySettings,
  readImage: ReadImage,
  log: Logger,
): Promise<RunningProxy> {
  const { httpListen, grpcListen } = settings
  const guard = await AccessGuard.open(settings, [httpListen ?? [], grpcListen ?? []].flat())
  const parts = {
    service: new InferenceService(client, settings, readImage),
    calls: new ProxyCalls(guard, settings.requests, log),
    tls: guard.tls,
    maxRequestBytes: Math.floor(settings.requestMb * 2 ** 20),
  }
  const ports: Port[] = []
  async function open(listen: typeof listenRest, address?: string): Promise<string | undefined> {
    if (!address) return undefined
    const port = await listen(address, parts)
    ports.push(port)
    return port.address
  }
  async function close(): Promise<void> {
    const timer = setTimeout(() => {
      for (const port of ports) port.cutOff()
    }, DRAIN_MS)
    await Promise.all(ports.map((port) => port.drain()))
    clearTimeout(timer)
  }

  try {
    const addresses = {
      httpAddress: await open(listenRest, httpListen),
      grpcAddress: await open(listenGrpc, grpcListen),
    }
    log.info({ ...addresses, tls: Boolean(guard.tls) }, 'listening')
    return { addresses, close }
  } catch (error) {
    await close()
    throw error
  }
}
