// The server's ports: gRPC, and WebSocket if browsers are served. Each service is served on both.

import { promisify } from 'node:util'
import type { Server, ServiceDefinition, UntypedServiceImplementation } from '@grpc/grpc-js'
import type { Logger } from 'pino'
import type { FaultStreaks } from './faults.js'
import type { Tls } from './identity/tls.js'
import type { ConnectionLimits } from './limits/connections.js'
import { Health } from './operations/health.js'
import type { ServerSettings } from './settings.js'
import { createTransport, listen } from './transport.js'
import { WebListener } from './web/listener.js'

type PortSettings = ConnectionLimits & Pick<ServerSettings, 'listen' | 'webListen' | 'webOrigin'>

export class Ports {
  readonly grpc: Server
  readonly health: Health
  private readonly web?: WebListener

  constructor(
    private readonly settings: PortSettings,
    private readonly tls: Tls | undefined,
    faults: FaultStreaks,
    log: Logger,
  ) {
    this.grpc = createTransport(settings)
    this.health = new Health(this.grpc, faults)
    const { webListen: address, webOrigin: origins = [] } = settings
    const isReady = () => this.health.isReady
    if (address) this.web = new WebListener({ ...settings, address, origins, tls, isReady }, log)
  }

  addService(service: ServiceDefinition, handlers: UntypedServiceImplementation): void {
    this.grpc.addService(service, handlers)
    this.web?.routes.addService(service, handlers)
  }

  /** Gives the addresses, with the ports that were chosen where 0 was asked for. */
  async listen(): Promise<{ address: string; webAddress?: string }> {
    const address = await listen(this.grpc, this.settings.listen, this.tls)
    return { address, webAddress: await this.web?.listen() }
  }

  /** Stops listening, tells each connection to go elsewhere, and resolves when the last has closed. */
  async shutDown(): Promise<void> {
    await Promise.all([promisify(this.grpc.tryShutdown).call(this.grpc), this.web?.shutDown()])
  }

  /** Ends a shutdown at once, and the calls in progress with it. */
  cutOff(): void {
    this.grpc.forceShutdown()
    this.web?.cutOff()
  }
}
