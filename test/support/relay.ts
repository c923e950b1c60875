import { startRelay as start } from '../../bench/relay.js'
import { atEnd } from './server.js'

/** The benchmarks' relay, closed when the test file ends. */
export async function startRelay(address, options = {}) {
  const relay = await start(address, options)
  atEnd(relay.close)
  return relay
}
