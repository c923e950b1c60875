// The WebSocket client under a browser's ways with timers and sockets, and what it tells of a close.

import { once } from 'node:events'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { WebSocketServer } from 'ws'
import { encodeFrame } from '../../common/web/framing.js'
import { openTransport } from '../../sdk/browser/transport.js'
import { atEnd, newClient } from '../support/server.js'

afterEach(() => {
  vi.unstubAllGlobals()
  vi.useRealTimers()
})

describe('in a browser', () => {
  /** One call, on a socket that does only what the test tells it. */
  function call(timeoutMs = undefined) {
    let socket
    vi.stubGlobal(
      'WebSocket',
      class {
        send = vi.fn()
        close = vi.fn()
        constructor() {
          socket = this
        }
      },
    )
    const ended = vi.fn()
    const terms = { path: '/a', metadata: {}, timeoutMs, signal: new AbortController().signal }
    openTransport('ws://127.0.0.1:1')
      .call(terms, (async function* () {})())
      .next()
      .then(
        () => ended('OK'),
        ({ message }) => ended(message),
      )
    return { socket, ended, receive: (frame) => socket.onmessage({ data: encodeFrame(frame).buffer }) }
  }

  test('silence is noticed within two more seconds in a hidden tab', async () => {
    vi.useFakeTimers()
    // There a timer waits for the next whole second, and an interval for the next minute.
    const [timeout, interval] = [setTimeout, setInterval]
    vi.stubGlobal('setTimeout', (act, ms) => timeout(act, ms + 999))
    vi.stubGlobal('setInterval', (act) => interval(act, 60_000))
    const { socket, ended, receive } = call()
    socket.onopen()
    for (let second = 0; second < 20; second++) {
      await vi.advanceTimersByTimeAsync(1000)
      receive({ kind: 'beat', call: 0 })
    }
    await vi.advanceTimersByTimeAsync(6999)
    expect(ended).not.toHaveBeenCalled()
    await vi.advanceTimersByTimeAsync(2000)
    expect(ended).toHaveBeenCalledWith(expect.stringMatching(/silent for 7 seconds/))
  })

  test("a socket that is held back for a minute costs neither the link nor the call's deadline", async () => {
    vi.useFakeTimers()
    const { socket, ended, receive } = call(30_000)
    await vi.advanceTimersByTimeAsync(60_000)
    socket.onopen()
    await vi.advanceTimersByTimeAsync(1000)
    receive({ kind: 'status', call: 1, ending: { code: 0, details: '', metadata: {} } })
    await vi.advanceTimersByTimeAsync(0)
    expect(ended).toHaveBeenCalledWith('OK')
  })

  test('a socket that never opens is given up', async () => {
    vi.useFakeTimers()
    const { socket, ended } = call()
    await vi.advanceTimersByTimeAsync(67_000)
    expect(ended).toHaveBeenCalledWith(expect.stringMatching(/No connection opened in 67 seconds/))
    expect(socket.close).toHaveBeenCalled()
  })

  test.each([
    [1008, 'Not today', /closed the connection with code 1008: "Not today"\.$/],
    [1006, '', /The connection was closed\.$/],
  ])('a close with %i is told as it came', async (code, reason, message) => {
    const { socket, ended } = call()
    socket.onopen()
    socket.onclose({ code, reason })
    await vi.waitFor(() => expect(ended).toHaveBeenCalledWith(expect.stringMatching(message)))
  })
})

test("in Node, an error has the close's code and reason", async () => {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 })
  server.on('connection', (socket) => socket.close(1008, 'Not today'))
  atEnd(() => server.close())
  await once(server, 'listening')
  const client = await newClient(`ws://127.0.0.1:${server.address().port}`, { retrySeconds: 0 })
  await expect(client.models()).rejects.toThrow('closed the connection with code 1008: "Not today".')
})
