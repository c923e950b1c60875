import { once } from 'node:events'
import { cpSync } from 'node:fs'
import { request } from 'node:http'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import fc from 'fast-check'
import sharp from 'sharp'
import { beforeAll, describe, expect, it } from 'vitest'
import { WebSocket } from 'ws'
import { CSPS_MODELS, openExampleCsps } from '../../cli/example-models.js'
import { frameDigit } from '../../cli/playground/page/digit.js'
import { studyFrame } from '../../cli/playground/page/leak.js'
import { Wiretap } from '../../cli/playground/page/wiretap.js'
import { freshBytes } from '../../common/ckks/sizes.js'
import { fromFloat16 } from '../../common/csps/float16.js'
import { inputShape } from '../../common/models/traffic.js'
import { packagePath } from '../../common/paths.js'
import { SUBPROTOCOL } from '../../common/web/framing.js'
import { largestGap, magnitudes } from '../support/csps.js'
import { startHub } from '../support/hub.js'
import { scoresModel } from '../support/models.js'
import { likeness, startPlayground } from '../support/playground.js'
import {
  atEnd,
  eventually,
  modelsFolder,
  newClient,
  newFolder,
  runVeil,
  startServer,
  tokensFor,
} from '../support/server.js'

const seven = await sharp(packagePath('examples/digits/7.png')).greyscale().raw().toBuffer()
const TOKEN = 'playground-visitor'
/** Every byte that reaches the Veil server. */
const received = []
const tap = new Wiretap()
let hub
let server
let serverFlags
let playground
/** It lacks the server's token, and reaches the server as the page does. */
let client
let asPage

/** `edit` sees what goes to the port, and gives what is to go instead. */
async function startGoBetween(port, edit) {
  const between = createServer((near) => {
    const far = connect(Number(port), '127.0.0.1')
    for (const socket of [near, far]) socket.on('error', () => {})
    near.on('data', (bytes) => far.write(edit(bytes))).on('close', () => far.destroy())
    far.pipe(near)
  })
  await once(between.listen(0, '127.0.0.1'), 'listening')
  atEnd(() => void between.close())
  return `127.0.0.1:${between.address().port}`
}

// The server lacks mnist-phoenix, whose keys take too long to make here. The browser test has it.
beforeAll(async () => {
  const models = await modelsFolder(await scoresModel())
  for (const name of Object.values(CSPS_MODELS)) {
    cpSync(packagePath('examples/models', name), join(models, name), { recursive: true })
  }
  server = await startServer(models, { flags: tokensFor(TOKEN) })
  const recorder = await startGoBetween(
    server.address.split(':')[1],
    (bytes) => received.push(bytes) && bytes,
  )
  serverFlags = ['--server', recorder, '--token', TOKEN]
  hub = await startHub((_, response) => response.writeHead(404).end())
  const env = { HF_ENDPOINT: hub.url, XDG_CACHE_HOME: newFolder() }
  playground = await startPlayground([...serverFlags, '--key-dir', newFolder()], env)
  const { port, host, origin } = playground.url
  asPage = await startGoBetween(port, (bytes) =>
    bytes.includes('GET /')
      ? String(bytes).replace(/^Host: .*/m, `Host: ${host}\r\nOrigin: ${origin}`)
      : bytes,
  )
  client = await newClient(`ws://${asPage}`, {
    token: playground.url.searchParams.get('pass'),
    onSend: tap.onSend,
  })
})

async function ask(path, { method = 'GET', headers = {} } = {}) {
  const call = request({ host: '127.0.0.1', port: playground.url.port, path, method, headers, agent: false })
  const [response] = await once(call.end(), 'response')
  return { status: response.statusCode, headers: response.headers, body: await text(response) }
}

async function isLetIn(headers) {
  const socket = new WebSocket(`ws://${playground.url.host}`, SUBPROTOCOL, { headers })
  return once(socket, 'open').then(
    () => !socket.close(),
    (error) => !/403/.test(error.message),
  )
}

describe('what the playground shows', () => {
  const seen = {}
  beforeAll(async () => {
    for (const [binding, name] of Object.entries(CSPS_MODELS)) {
      const model = await openExampleCsps(client, name, true)
      const frames = []
      const { label } = await tap.frames(
        (frame) => frames.push(frame),
        () => model.predict({ data: seven, width: 28, height: 28, channels: 1 }),
      )
      seen[binding] = { frames, label, leak: studyFrame(frames[0], seven) }
    }
  })

  it.each(['unit', 'phase'])('is the very frame that crossed the socket under %s', (binding) => {
    const { frames, leak, label } = seen[binding]
    expect(frames.map(({ length }) => length)).toEqual([2 * 784])
    expect(Buffer.concat(received).includes(frames[0])).toBe(true)
    expect(Buffer.concat(received).includes(seven)).toBe(false)
    expect(largestGap(leak.sent, fromFloat16(frames[0], new Float32Array(784)))).toBe(0)
    const exact = magnitudes(leak.sent, [1, 28, 28])
    const centred = exact.map((_, at) => exact[((Math.floor(at / 28) + 14) % 28) * 28 + ((at + 14) % 28)])
    expect(largestGap(leak.sentMagnitudes, centred)).toBeLessThan(1e-6)
    expect(label).toBe('7')
  })

  it('is the digit again under unit, and nothing like it under phase', () => {
    expect(seen.unit.leak.match).toBeGreaterThan(0.999)
    expect(likeness(seen.unit.leak.rebuilt, seven)).toBeGreaterThan(0.85)
    expect(largestGap(seen.phase.leak.sentMagnitudes, new Array(784).fill(28))).toBeLessThan(0.1)
    expect(seen.phase.leak.match).toBe(0)
    expect(likeness(seen.phase.leak.rebuilt, seven)).toBeLessThan(0.7)
  })

  it('is the very ciphertext that crossed the socket under Phoenix', async () => {
    const model = await client.phoenix('scores')
    const size = freshBytes(model.description.encryption, inputShape(model.description))
    const tapped = []
    await tap.inputs(
      model.description,
      (bytes) => tapped.push(bytes),
      () => model.predict([1, 0, 0, 0]),
    )
    expect(tapped.map(({ length }) => length)).toEqual([size])
    // HTTP/2 puts a header between every 16 KiB, which cuts a few of these pieces.
    const wire = Buffer.concat(received)
    const pieces = Array.from({ length: size >> 8 }, (_, index) =>
      tapped[0].subarray(index << 8, (index + 1) << 8),
    )
    expect(pieces.filter((piece) => wire.includes(piece)).length / pieces.length).toBeGreaterThan(0.95)
  })
})

it('fits any drawing to the box and centres it', () => {
  const side = fc.integer({ min: 1, max: 40 })
  const corner = fc.integer({ min: 0, max: 20 })
  fc.assert(
    fc.property(corner, corner, side, side, (left, top, width, height) => {
      const isInked = (x, y) => x >= left && x < left + width && y >= top && y < top + height
      const ink = {
        width: 60,
        values: Array.from({ length: 3600 }, (_, at) => Number(isInked(at % 60, Math.floor(at / 60)))),
      }
      const digit = [...frameDigit(ink)]
      const mass = digit.reduce((sum, value) => sum + value)
      for (const [length, axis] of [
        [width, (at) => at % 28],
        [height, (at) => Math.floor(at / 28)],
      ]) {
        const inked = new Set(digit.flatMap((value, at) => (value > 0 ? [axis(at)] : [])))
        expect(inked.size).toBe(Math.ceil((20 * length) / Math.max(width, height)))
        const centre = digit.reduce((sum, value, at) => sum + value * axis(at), 0) / mass
        expect(Math.abs(centre - 14)).toBeLessThan(0.51)
      }
      expect(Math.max(...digit)).toBe(255)
    }),
  )
})

describe("the playground's relay", () => {
  it("passes on a server's refusal, under the page's request id", async () => {
    const error = await client.phoenix('absent').catch((thrown) => thrown)
    expect(error).toMatchObject({ code: 'NOT_FOUND', message: expect.stringContaining('absent') })
    await eventually(() => server.log.some(({ requestId }) => requestId === error.requestId))
  })

  it('lends its token to no one who lacks the printed pass', async () => {
    const stranger = await newClient(`ws://${asPage}`)
    await expect(stranger.models()).rejects.toMatchObject({ code: 'UNAUTHENTICATED' })
  })

  it('keeps the token out of the page, and the unit model too when the server is not its own', async () => {
    const scripts = new Map([['main.js', '']])
    for (const name of scripts.keys()) {
      const { body } = await ask(`/page/${name}`)
      scripts.set(name, body)
      for (const [, chunk] of body.matchAll(/"\.\/([\w-]+\.js)"/g)) scripts.set(chunk, scripts.get(chunk))
    }
    const text = [...scripts.values()].join()
    const words = ['"mnist-csps-phase"', '"mnist-csps"', TOKEN]
    expect(words.filter((word) => text.includes(word))).toEqual([words[0]])
  })
})

describe("the playground's guards", () => {
  it('serves its page on loopback, under a strict policy', async () => {
    expect(playground.url.hostname).toBe('127.0.0.1')
    for (const host of [playground.url.host, `localhost:${playground.url.port}`]) {
      const { status, headers } = await ask('/', { headers: { host } })
      expect(status).toBe(200)
      expect(headers['content-security-policy']).toMatch(/^default-src 'none'.*frame-ancestors 'none'/)
      expect(headers['content-security-policy']).not.toMatch(/'unsafe|\*|http/)
      expect(headers['x-content-type-options']).toBe('nosniff')
      expect(headers['access-control-allow-origin']).toBeUndefined()
    }
  })

  it.each([
    'rebound.test:PORT',
    '127.0.0.1.rebound.test:PORT',
    'localhost.:PORT',
    '127.0.0.1:1',
    '127.0.0.1',
  ])('refuses the Host %s', async (pattern) => {
    const host = pattern.replace('PORT', playground.url.port)
    expect((await ask('/', { headers: { host } })).status).toBe(403)
    expect(await isLetIn({ host, origin: `http://${host}` })).toBe(false)
  })

  it.each([
    'http://other.test',
    'null',
    '',
    'http://127.0.0.1:1',
    'https://127.0.0.1:PORT',
    'http://localhost:PORT',
  ])('refuses the Origin "%s"', async (pattern) => {
    const origin = pattern.replace('PORT', playground.url.port)
    expect((await ask('/', { headers: { origin } })).status).toBe(403)
    expect(await isLetIn({ origin })).toBe(false)
  })

  it('downloads the encoder only for a POST from its own page, and tells it why that failed', async () => {
    const post = (origin) => ask('/encoder.veil', { method: 'POST', headers: { origin } })
    expect((await ask('/encoder.veil')).status).toBe(404)
    expect((await post('http://other.test')).status).toBe(403)
    expect(hub.asked).toEqual([])
    expect(JSON.parse((await post(playground.url.origin)).body).error).toContain('the answer was 404')
  })

  it('lets in a WebSocket only with its own Origin', async () => {
    expect(await isLetIn({ origin: playground.url.origin })).toBe(true)
    expect(await isLetIn({})).toBe(false)
  })

  it.each(['/../package.json', '/page/../site.js', '/digits/%2e%2e/heads/mnist-csps.onnx', '/<b>'])(
    'has nothing at %s',
    async (path) => {
      expect(await ask(path)).toMatchObject({ status: 404, body: 'There is nothing here.' })
    },
  )

  it('says so when its port is taken', async () => {
    const flags = [...serverFlags, '--port', playground.url.port]
    const { status, stderr } = await runVeil(['playground', ...flags])
    expect(status).toBe(2)
    expect(stderr).toContain(`Port ${playground.url.port} cannot be used`)
  })

  it('starts a second on another port when none is named', async () => {
    expect((await startPlayground(serverFlags)).url.port).not.toBe(playground.url.port)
  })

  it('stops cleanly on Ctrl+C', async () => {
    expect(await playground.stop()).toBe(0)
  })
})
