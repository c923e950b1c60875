import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { Transform } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { atEnd } from './server.js'

const PACKET_BYTES = 4096
/** As much as a sender can have in flight. A link with a deep queue is the hardest on what waits behind. */
const QUEUE_BYTES = 2 ** 24

/** Makes streams that share one link's speed. */
function throttle(bytesPerSecond) {
  let freeAt = 0
  return () =>
    new Transform({
      writableHighWaterMark: QUEUE_BYTES,
      async transform(bytes, _, done) {
        for (let start = 0; start < bytes.length && !this.destroyed; start += PACKET_BYTES) {
          const packet = bytes.subarray(start, start + PACKET_BYTES)
          freeAt = Math.max(freeAt, performance.now()) + (1000 * packet.length) / bytesPerSecond
          await sleep(freeAt - performance.now())
          this.push(packet)
        }
        done()
      },
    })
}

/**
 * A loopback relay that counts the bytes going to the server, breaks the connection once at `cutAt`, and carries
 * `bytesPerSecond` each way. `strand` makes its open connections drop everything, as a router that forgot them does.
 */
export async function startRelay(address, { cutAt = Number.POSITIVE_INFINITY, bytesPerSecond = 0 } = {}) {
  const [host, port] = address.split(':')
  const sockets = new Set()
  const strand = () => {
    for (const socket of sockets) socket.unpipe()
  }
  function close() {
    server.close()
    for (const socket of sockets) socket.destroy()
  }
  const relay = { address: '', bytesUp: 0, cuts: 0, strand, close }
  const [up, down] = [throttle(bytesPerSecond), throttle(bytesPerSecond)]
  const server = createServer((near) => {
    const far = connect(Number(port), host)
    const links = bytesPerSecond ? [up(), down()] : []
    const end = () => {
      for (const part of [near, far, ...links]) {
        part.destroy()
        sockets.delete(part)
      }
    }
    for (const socket of [near, far]) sockets.add(socket.on('error', end).on('close', end))
    if (bytesPerSecond) near.pipe(links[0]).pipe(far).pipe(links[1]).pipe(near)
    else near.pipe(far).pipe(near)
    near.on('data', ({ length }) => {
      relay.bytesUp += length
      if (relay.bytesUp < cutAt || relay.cuts > 0) return
      relay.cuts++
      end()
    })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  atEnd(() => void server.close())
  relay.address = `127.0.0.1:${server.address().port}`
  return relay
}
