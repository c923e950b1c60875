// What the commands that listen until they are stopped have in common.

import type { Logger } from 'pino'

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent']

export async function openLog(level: string): Promise<Logger> {
  const { destination, pino } = await import('pino')
  return pino({ level }, destination(process.stderr.fd))
}

/**
 * Waits for a signal to stop. If a parent forked this process, it is sent the addresses, and its exit stops this
 * process too.
 */
export async function untilStopped(addresses: object, log: Logger): Promise<void> {
  const stopped = new Promise<string>((resolve) => {
    for (const event of ['SIGINT', 'SIGTERM', 'disconnect']) process.once(event, () => resolve(event))
    if (process.connected === false) resolve('disconnect')
  })
  process.send?.(addresses, undefined, {}, () => {})
  process.channel?.unref()
  log.info({ cause: await stopped }, 'stopping')
}
