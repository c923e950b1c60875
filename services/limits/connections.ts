// The limits on a connection, which the gRPC port and the WebSocket port share.

import type { ServerSettings } from '../settings.js'

export type ConnectionLimits = Pick<ServerSettings, 'connections' | 'streams' | 'idleSeconds'>

/** A connection without calls is closed after this. Clients open another by themselves. */
export const CONNECTION_IDLE_MS = 5 * 60_000
export const TCP_KEEPALIVE_MS = 30_000
/** Beyond the calls that can be admitted, so that there is room for refusals and health checks. */
const SPARE_CALLS = 100

export const mostCallsOf = ({ streams }: ConnectionLimits): number => streams + SPARE_CALLS
