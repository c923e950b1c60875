// The real command, its own server and real encryption, driven through the page. The tests run in order.

import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import axe from 'axe-core'
import { chromium } from 'playwright-core'
import sharp from 'sharp'
import { afterEach, beforeAll, expect, it } from 'vitest'
import { freshBytes } from '../../common/ckks/sizes.js'
import { inputShape } from '../../common/models/traffic.js'
import { packagePath } from '../../common/paths.js'
import { loadCompiledModel } from '../../engine/model/load.js'
import { likeness, startPlayground } from '../support/playground.js'
import { atEnd, newFolder } from '../support/server.js'
import { HANDWRITING } from './handwriting.js'

const { CHROMIUM, KEEP_KEYS_IN, SCREENSHOT } = process.env
const QUIET_FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
]
const DESKTOP = { width: 1312, height: 900 }
const MARKUP = '<img src=x onerror=alert(1)>'

let playground
let page
/** Script errors, breaches of the content security policy, and requests to anywhere else. */
const faults = []

beforeAll(async () => {
  const browser = await chromium.launch({ executablePath: CHROMIUM, args: QUIET_FLAGS })
  atEnd(() => browser.close())
  const folder = KEEP_KEYS_IN ?? newFolder()
  playground = await startPlayground(['--key-dir', join(folder, 'keys'), '--data-dir', join(folder, 'data')])
  page = await browser.newPage({ viewport: DESKTOP, hasTouch: true, deviceScaleFactor: SCREENSHOT ? 1.5 : 1 })
  page.setDefaultTimeout(280_000)
  page.on('pageerror', (error) => faults.push(error.message))
  page.on(
    'console',
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  )
  page.on(
    'request',
    (sent) => new URL(sent.url()).origin === playground.url.origin || faults.push(sent.url()),
  )
  await page.goto(playground.url.href)
})

afterEach(() => expect(faults.splice(0)).toEqual([]))

const press = (name) => page.getByRole('button', { name }).click()
const textOf = (selector) => page.locator(selector).textContent()

async function answerOf(scheme) {
  const panel = page.locator(`#${scheme}:not([data-status=busy], [data-status=idle])`)
  return (await panel.locator('.answer').innerText()).replace(/\s+/g, ' ')
}

function pixelsOf(selector) {
  return page.locator(selector).evaluate((canvas) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height)
    return [...data.filter((_, at) => at % 4 === 0)]
  })
}

/** `size` and `inset` are shares of the pad. */
async function draw(digit, { size = 0.66, inset = 0.17, byTouch = false } = {}) {
  await press('Clear')
  await page.locator('#pad').scrollIntoViewIfNeeded()
  const pad = await page.locator('#pad').boundingBox()
  const session = await page.context().newCDPSession(page)
  const touch = (type, touchPoints) => session.send('Input.dispatchTouchEvent', { type, touchPoints })
  for (const stroke of HANDWRITING[digit]) {
    for (const [index, point] of stroke.entries()) {
      const [x, y] = [pad.x, pad.y].map((origin, axis) => origin + pad.width * (inset + size * point[axis]))
      await (byTouch ? touch(index ? 'touchMove' : 'touchStart', [{ x, y }]) : page.mouse.move(x, y))
      if (!byTouch && index === 0) await page.mouse.down()
    }
    await (byTouch ? touch('touchEnd', []) : page.mouse.up())
  }
  await press('Classify')
}

async function drop(name, bytes) {
  const dataTransfer = await page.evaluateHandle(
    ([name, base64]) => {
      const transfer = new DataTransfer()
      transfer.items.add(new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], name))
      return transfer
    },
    [name, bytes.toString('base64')],
  )
  await press('Clear')
  await page.dispatchEvent('#pad', 'drop', { dataTransfer })
}

async function accessibilityFaults() {
  await page.evaluate(axe.source)
  const { violations } = await page.evaluate('axe.run()')
  return violations.flatMap(({ id, nodes }) => nodes.map(({ target }) => `${id}: ${target}`))
}

it('shows progress, and explains an abstention, by keyboard alone', async () => {
  await page.getByRole('button', { name: '4 or 9?' }).press('Enter')
  if (!KEEP_KEYS_IN)
    await page.locator('#phoenix:has(progress[value])', { hasText: 'Making your keys' }).waitFor()
  await page.locator('#phoenix:has(progress[value])', { hasText: 'Computing' }).waitFor()
  expect(await answerOf('phoenix')).toMatch(/^Abstained .* A certificate needs \d+ of them to agree/)
})

it('certifies a drawn digit, and shows what each scheme sent', async () => {
  await draw(3)
  expect(await answerOf('phoenix')).toMatch(
    /^Certified 3 Radius \(l2\) 0\.\d+ Votes .* Sent [\d.]+ MB .* Time [\d.]+ m?s/,
  )
  for (const binding of ['unit', 'phase']) expect(await answerOf(binding)).toMatch(/^Predicted 3 /)
  if (SCREENSHOT) {
    await page.mouse.move(0, 0)
    await sharp(await page.screenshot({ fullPage: true }))
      .png({ palette: true, dither: 0 })
      .toFile(SCREENSHOT)
  }

  const digit = await pixelsOf('#framed')
  expect(likeness(await pixelsOf('#unit .rebuilt'), digit)).toBeGreaterThan(0.8)
  expect(likeness(await pixelsOf('#phase .rebuilt'), digit)).toBeLessThan(0.7)

  const [download] = await Promise.all([page.waitForEvent('download'), page.click('#phoenix .wire a')])
  const ciphertext = readFileSync(await download.path())
  const { description } = await loadCompiledModel(packagePath('examples/models/mnist-phoenix'))
  expect(ciphertext).toHaveLength(freshBytes(description.encryption, inputShape(description)))
  expect(await pixelsOf('#phoenix .bytes')).toEqual([...ciphertext.subarray(0, 2464)])
})

it('is accessible in light and dark, and fits a phone', async () => {
  expect(await accessibilityFaults()).toEqual([])
  await page.emulateMedia({ colorScheme: 'dark' })
  await page.setViewportSize({ width: 360, height: 740 })
  expect(await accessibilityFaults()).toEqual([])
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360)
  await page.setViewportSize(DESKTOP)
})

it('reads a small digit drawn by touch in a corner', async () => {
  await draw(4, { size: 0.25, inset: 0.05, byTouch: true })
  expect(await answerOf('phase')).toMatch(/^Predicted 4 /)
})

it('reads a dropped photograph of dark ink, off centre on grey paper', async () => {
  const ink = sharp(packagePath('examples/digits/2.png')).resize(200).extend({ left: 500, bottom: 300 })
  await drop(
    'photo.jpg',
    await sharp(await ink.toBuffer())
      .removeAlpha()
      .linear(-0.6, 200)
      .jpeg()
      .toBuffer(),
  )
  expect(await answerOf('phase')).toMatch(/^Predicted 2 /)
})

it('names what is wrong with a file, and keeps its name text', async () => {
  await drop(MARKUP, Buffer.from('not an image'))
  expect(await textOf('#problem:not(:empty)')).toContain(`${MARKUP}: It is not an image`)
  const blank = sharp({ create: { width: 9, height: 9, channels: 3, background: 'white' } })
  await drop('blank.png', await blank.png().toBuffer())
  expect(await textOf('#problem:not(:empty)')).toBe('blank.png: It is blank.')
  await drop(
    'huge.png',
    await blank.resize(8200, 8200, { kernel: 'nearest' }).toColourspace('b-w').png().toBuffer(),
  )
  expect(await textOf('#problem:not(:empty)')).toBe(
    'huge.png: It has 8200 × 8200 pixels, and the limit is 67108864.',
  )
})

it("keeps a server's words text", async () => {
  const outcome = {
    status: 'error',
    label: MARKUP,
    headline: MARKUP,
    explanation: MARKUP,
    figures: [[MARKUP, MARKUP]],
  }
  const body = `${JSON.stringify({ scheme: 'phoenix', outcome })}\n`
  await page.route('**/compare', (route) => route.fulfill({ body }), { times: 1 })
  await press('Example 1')
  expect(await answerOf('phoenix')).toBe(new Array(5).fill(MARKUP).join(' '))
})

it('stops in the middle of a prediction, and the page says so', async () => {
  await press('Example 7')
  await page.locator('#phoenix', { hasText: 'Computing' }).waitFor()
  expect(await playground.stop()).toBe(0)
  expect(await answerOf('phoenix')).toContain('Is veil playground still running?')
})
