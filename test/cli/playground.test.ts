import { once } from 'node:events'
import { cpSync } from 'node:fs'
import { request } from 'node:http'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import fc from 'fast-check'
import sharp from 'sharp'
import { beforeAll, describe, expect, it } from 'vitest'
import { failureOutcome } from '../../cli/playground/outcomes.js'
import { frameDigit } from '../../cli/playground/page/digit.js'
import { tapInputs } from '../../cli/playground/wiretap.js'
import { freshBytes } from '../../common/ckks/sizes.js'
import { fromFloat16 } from '../../common/csps/float16.js'
import { VeilError } from '../../common/errors.js'
import { inputShape } from '../../common/models/traffic.js'
import { packagePath } from '../../common/paths.js'
import { largestGap, magnitudes } from '../support/csps.js'
import { scoresModel } from '../support/models.js'
import { likeness, startPlayground } from '../support/playground.js'
import { atEnd, modelsFolder, newClient, newFolder, runVeil, startServer } from '../support/server.js'

const seven = await sharp(packagePath('examples/digits/7.png')).greyscale().raw().toBuffer()
/** Every byte that reaches the Veil server. */
const received = []
let serverAddress
let playground

async function startRecorder(address) {
  const recorder = createServer((near) => {
    const far = connect(Number(address.split(':')[1]), '127.0.0.1')
    near.on('data', (bytes) => received.push(bytes))
    for (const socket of [near, far]) socket.on('error', () => {})
    near.pipe(far).pipe(near)
  })
  await once(recorder.listen(0, '127.0.0.1'), 'listening')
  atEnd(() => void recorder.close())
  return `127.0.0.1:${recorder.address().port}`
}

// The server lacks mnist-phoenix, whose keys take too long to make here. The browser test has it.
beforeAll(async () => {
  const models = await modelsFolder(await scoresModel())
  for (const name of ['mnist-csps', 'mnist-csps-phase']) {
    cpSync(packagePath('examples/models', name), join(models, name), { recursive: true })
  }
  serverAddress = await startRecorder((await startServer(models)).address)
  playground = await startPlayground(['--server', serverAddress, '--key-dir', newFolder()])
})

/** With `body: null` only the headers are sent. */
async function ask(path, { method = 'GET', headers = {}, body = undefined } = {}) {
  const call = request({ host: '127.0.0.1', port: playground.url.port, path, method, headers, agent: false })
  if (body === null) call.flushHeaders()
  else call.end(body)
  const [response] = await once(call, 'response')
  return { status: response.statusCode, headers: response.headers, body: await text(response) }
}

function post(body, headers = {}) {
  return ask('/compare', { method: 'POST', body, headers: { origin: playground.url.origin, ...headers } })
}

describe('what the playground shows', () => {
  const seen = { unit: {}, phase: {}, phoenix: {} }
  beforeAll(async () => {
    for (const line of (await post(seven)).body.trim().split('\n')) {
      const { scheme, ...news } = JSON.parse(line)
      Object.assign(seen[scheme], news)
    }
  })

  it.each(['unit', 'phase'])('is the very frame that crossed the socket under %s', (binding) => {
    const { payload, leak, outcome } = seen[binding]
    const frame = Buffer.from(payload, 'base64')
    expect(frame).toHaveLength(2 * 784)
    expect(Buffer.concat(received).includes(frame)).toBe(true)
    expect(Buffer.concat(received).includes(seven)).toBe(false)
    expect(largestGap(leak.sent, fromFloat16(frame, new Float32Array(784)))).toBe(0)
    const exact = magnitudes(leak.sent, [1, 28, 28])
    const centred = exact.map((_, at) => exact[((Math.floor(at / 28) + 14) % 28) * 28 + ((at + 14) % 28)])
    expect(largestGap(leak.sentMagnitudes, centred)).toBeLessThan(1e-6)
    expect(outcome).toMatchObject({ status: 'predicted', label: '7' })
  })

  it('is the digit again under unit, and nothing like it under phase', () => {
    expect(seen.unit.leak.match).toBeGreaterThan(0.999)
    expect(likeness(seen.unit.leak.rebuilt, seven)).toBeGreaterThan(0.85)
    expect(largestGap(seen.phase.leak.sentMagnitudes, new Array(784).fill(28))).toBeLessThan(0.1)
    expect(seen.phase.leak.match).toBe(0)
    expect(likeness(seen.phase.leak.rebuilt, seven)).toBeLessThan(0.7)
  })

  it('is the very ciphertext that crossed the socket under Phoenix', async () => {
    const model = await (await newClient(serverAddress)).phoenix('scores')
    const size = freshBytes(model.description.encryption, inputShape(model.description))
    const tapped = []
    await tapInputs(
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

  it('explains a failure of one scheme in words', () => {
    expect(seen.phoenix.outcome.status).toBe('error')
    expect(seen.phoenix.outcome.explanation).toContain('mnist-phoenix')
    expect(failureOutcome(new VeilError('OUT_OF_PLANNED_RANGE', '')).explanation).toContain('no verdict')
  })
})

describe("the playground's guards", () => {
  it('serves its page on loopback, under a strict policy', async () => {
    expect(playground.url.hostname).toBe('127.0.0.1')
    for (const host of [playground.url.host, `localhost:${playground.url.port}`]) {
      const { status, headers } = await ask('/', { headers: { host } })
      expect(status).toBe(200)
      expect(headers['content-security-policy']).toMatch(/^default-src 'none'.*frame-ancestors 'none'/)
      expect(headers['content-security-policy']).not.toMatch(/unsafe|\*|http/)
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
    expect((await post(seven, { host, origin: `http://${host}` })).status).toBe(403)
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
    expect((await post(seven, { origin })).status).toBe(403)
  })

  it('refuses a POST with no Origin', async () => {
    expect((await ask('/compare', { method: 'POST', body: seven })).status).toBe(403)
  })

  it('refuses any body but a digit, without waiting for it', async () => {
    expect(await post(null, { 'content-length': 2 ** 30 })).toMatchObject({
      status: 413,
      body: 'The body has 1073741824 bytes, and a digit takes 784.',
    })
    expect((await post(null, { 'transfer-encoding': 'chunked' })).status).toBe(411)
    expect((await post(seven.subarray(1))).status).toBe(400)
  })

  it.each([
    '/../package.json',
    '/page/../site.js',
    '/digits/%2e%2e/heads/mnist-csps.onnx',
    '/compare',
    '/<b>',
  ])('has nothing at %s', async (path) => {
    expect(await ask(path)).toMatchObject({ status: 404, body: 'There is nothing here.' })
  })

  it('says so when its port is taken', async () => {
    const flags = ['--server', serverAddress, '--key-dir', newFolder(), '--port', playground.url.port]
    const { status, stderr } = await runVeil(['playground', ...flags])
    expect(status).toBe(2)
    expect(stderr).toContain(`Port ${playground.url.port} cannot be used`)
  })

  it('stops cleanly on Ctrl+C', async () => {
    expect(await playground.stop()).toBe(0)
  })
})

describe('framing a digit', () => {
  const side = fc.integer({ min: 1, max: 40 })
  const corner = fc.integer({ min: 0, max: 20 })

  it('fits any mark, dark or light, to the box and centres it', () => {
    fc.assert(
      fc.property(corner, corner, side, side, fc.boolean(), (left, top, width, height, isDark) => {
        const values = Array.from({ length: 3600 }, (_, at) => {
          const [x, y] = [(at % 60) - left, Math.floor(at / 60) - top]
          return (x >= 0 && x < width && y >= 0 && y < height) === isDark ? 40 : 200
        })
        const digit = [...frameDigit({ values, width: 60 })]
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

  it('leaves a framed digit in place, and finds nothing on a blank page', () => {
    const framed = frameDigit({ values: [...seven], width: 28 })
    // Only the ink that is faint enough to be paper may change.
    expect(largestGap(frameDigit({ values: [...framed], width: 28 }), framed)).toBeLessThan(0.2 * 255)
    expect(frameDigit({ values: new Array(100).fill(255), width: 10 })).toBeUndefined()
  })
})
