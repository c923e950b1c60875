import type { Logger } from 'pino'
import type { Admission } from '../limits/admission.js'
import type { Ports } from '../ports.js'

/** Time for the last responses to leave. Calls still open after it, such as a health watch, never end and are cut off. */
const LINGER_MS = 1000

/** Shuts the ports, and waits for the calls in progress, up to a limit. */
export async function drain(ports: Ports, admission: Admission, limitMs: number, log: Logger): Promise<void> {
  const impatience = setTimeout(() => {
    log.warn({ calls: admission.open }, 'calls that did not finish in time are cut off')
    ports.cutOff()
  }, limitMs)
  let quietTicks = 0
  const linger = setInterval(() => {
    quietTicks = admission.open === 0 ? quietTicks + 1 : 0
    if (quietTicks > 1) ports.grpc.forceShutdown()
  }, LINGER_MS)
  await ports.shutDown()
  clearTimeout(impatience)
  clearInterval(linger)
}
