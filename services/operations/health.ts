import {
  type handleUnaryCall,
  Metadata,
  type Server,
  type ServiceDefinition,
  status,
  type UntypedServiceImplementation,
} from '@grpc/grpc-js'
import { HealthImplementation } from 'grpc-health-check'
import { OWN_REQUEST_ID_HEADER, REQUEST_ID_HEADER } from '../../common/grpc/contract.js'
import { contract } from '../../common/node/protos.js'
import type { FaultStreaks } from '../faults.js'
import { idsOf } from '../request-ids.js'

const SERVICES = Object.keys(contract).filter((name) => !('format' in contract[name]))

type Check = handleUnaryCall<unknown, unknown>

/**
 * Makes clients' link checks fail while this replica keeps failing (see faults.ts). They carry their call's id, and a
 * prober's check does not.
 */
function failingWithCalls(check: Check, faults: FaultStreaks): Check {
  return (call, respond) => {
    const isLinkCheck = call.metadata.get(OWN_REQUEST_ID_HEADER).length > 0
    if (!isLinkCheck || !faults.isAnyFailingNow) return check(call, respond)
    const metadata = new Metadata()
    metadata.set(REQUEST_ID_HEADER, idsOf(call.metadata).requestId)
    respond({ code: status.UNAVAILABLE, details: 'This replica keeps failing its calls.', metadata })
  }
}

/** `liveness` says only that the event loop turns. Every other name says whether to send calls here. */
export class Health {
  isReady = false
  private readonly service = new HealthImplementation({ liveness: 'SERVING' })

  constructor(server: Server, faults: FaultStreaks) {
    this.service.addToServer({
      addService: (service: ServiceDefinition, handlers: UntypedServiceImplementation) =>
        server.addService(service, { ...handlers, check: failingWithCalls(handlers.check as Check, faults) }),
    })
    this.publish()
  }

  setReady(isReady: boolean): void {
    if (isReady === this.isReady) return
    this.isReady = isReady
    this.publish()
  }

  private publish(): void {
    for (const name of ['', 'readiness', ...SERVICES]) {
      this.service.setStatus(name, this.isReady ? 'SERVING' : 'NOT_SERVING')
    }
  }
}
