// The real command, its own server and real encryption, driven through the page. The tests run in order.
// The text example's encoder is really downloaded from Hugging Face.

import { execFileSync } from 'node:child_process'
import { cpSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import axe from 'axe-core'
import { chromium } from 'playwright-core'
import sharp from 'sharp'
import { afterEach, beforeAll, expect, it } from 'vitest'
import { chromiumOptions } from '../../bench/browser/browsers.js'
import { freshBytes } from '../../common/ckks/sizes.js'
import { inputShape, planCost } from '../../common/models/traffic.js'
import { packagePath } from '../../common/paths.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { HANDWRITING } from '../support/handwriting.js'
import { startHub } from '../support/hub.js'
import { likeness, startPlayground } from '../support/playground.js'
import { atEnd, newFolder, startServer } from '../support/server.js'

const { SCREENSHOT } = process.env
const DESKTOP = { width: 1312, height: 900 }
const PHONE = { width: 390, height: 664 }

const dataDir = newFolder()
const HUB = process.env.HF_ENDPOINT || 'https://huggingface.co'
let hub
let isHubDown = true
let playground
let page
/** Script errors, breaches of the content security policy, and requests for anything but the site's files. */
const faults = []
/** What the page has sent over its WebSockets. */
const frames = []

beforeAll(async () => {
  const browser = await chromium.launch(chromiumOptions())
  atEnd(() => browser.close())
  hub = await startHub((path, response) =>
    response.writeHead(isHubDown ? 503 : 307, { location: HUB + path }).end(),
  )
  const env = { HF_ENDPOINT: hub.url, XDG_CACHE_HOME: newFolder() }
  playground = await startPlayground(['--port', '0', '--data-dir', dataDir], env)
  page = await browser.newPage({ viewport: DESKTOP, hasTouch: true, deviceScaleFactor: SCREENSHOT ? 1.5 : 1 })
  page.setDefaultTimeout(120_000)
  page.on('pageerror', (error) => faults.push(error.message))
  page.on(
    'console',
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  )
  page.on(
    'request',
    (request) =>
      (new URL(request.url()).origin === playground.url.origin && !request.postDataBuffer()) ||
      faults.push(request.url()),
  )
  page.on('websocket', (socket) => socket.on('framesent', ({ payload }) => frames.push(Buffer.from(payload))))
  await page.goto(playground.url.href)
})

afterEach(() => expect(faults.splice(0)).toEqual([]))

const press = (name) => page.getByRole('button', { name }).click()
const textOf = (selector) => page.locator(selector).textContent()

async function answerOf(scheme) {
  const panel = page.locator(`#${scheme}:not([data-status=busy], [data-status=idle])`)
  return (await panel.locator('.answer').innerText()).replace(/\s+/g, ' ')
}

/** Gives a way to read all that `selector` says from now on, while its bar shows. Polling would miss a quick stage. */
async function watchProgress(selector) {
  const texts = await page.evaluateHandle((wanted) => {
    const seen = []
    function note() {
      const place = document.querySelector(wanted)
      if (place?.querySelector('progress').checkVisibility())
        seen.push(place.querySelector('.headline').textContent)
    }
    new MutationObserver(note).observe(document.body, { subtree: true, childList: true, attributes: true })
    return seen
  }, selector)
  return async () => (await texts.jsonValue()).join('\n')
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

async function accessibilityFaults() {
  await page.evaluate(axe.source)
  const { violations } = await page.evaluate('axe.run()')
  return violations.flatMap(({ id, nodes }) => nodes.map(({ target }) => `${id}: ${target}`))
}

async function ask(message) {
  await page.getByRole('textbox', { name: 'Your message' }).fill(message)
  await page.keyboard.press('Enter')
  return answerOf('intent')
}

/** In bytes, as the panel shows them: the total, and its parts by name. */
async function sentBy(panel) {
  const [names, values] = await Promise.all(
    ['dt', 'dd'].map((cell) => page.locator(`#${panel} .figures ${cell}`).allTextContents()),
  )
  const bytesOf = (text) =>
    (Number.parseFloat(text) || 0) * (text.endsWith('MB') ? 1e6 : text.endsWith('kB') ? 1e3 : 1)
  const rows = names.map((name, at) => [name, bytesOf(values[at])])
  const [[, total], ...parts] = rows.slice(names.indexOf('Sent'), names.indexOf('Received'))
  expect(parts.reduce((sum, [, bytes]) => sum + bytes, 0) / total).toBeCloseTo(1, 1.7)
  return { total, ...Object.fromEntries(parts) }
}

it('downloads nothing before a message, and says so when it cannot get the encoder', async () => {
  expect(hub.asked).toEqual([])
  expect(await ask('Where is my card?')).toMatch(
    /^No encoder Your message was not sent\. .* the answer was 503/,
  )
  expect(await textOf('#intent .wire code')).toBe('')
})

it('shows progress, and explains an abstention, by keyboard alone', async () => {
  const shown = await watchProgress('#phoenix:has(progress[value])')
  await page.getByRole('button', { name: '4 or 9?' }).press('Enter')
  expect(await answerOf('phoenix')).toMatch(/^Not sure .* A certificate needs \d+ of them to agree/)
  expect(await shown()).toMatch(/(Making your|Sending your public) keys.*is computing/s)
  const { description } = await loadCompiledModel(packagePath('examples/models/mnist-phoenix'))
  expect((await sentBy('phoenix'))['public keys'] / planCost(description).keyBytes).toBeCloseTo(1, 1.7)
})

it('gets the encoder, and finds the intent of a message that never leaves the page', async () => {
  isHubDown = false
  const shown = await watchProgress('#intent:has(progress[value])')
  await press('Why was I charged twice?')
  expect(await answerOf('intent')).toMatch(/^Intent transaction charged twice Confidence [\d.]+% Sent /)
  expect(await shown()).toContain('Downloading the encoder')
  expect((await sentBy('intent'))['public keys']).toBeGreaterThan(0)

  const long = await ask(`My card was stolen. ${'Please help me. '.repeat(20)}`)
  expect(long).toMatch(/^Intent lost or stolen card .* its end was left out\.$/)
  const sentForLong = await sentBy('intent')
  frames.length = 0
  const message = "My new card still hasn't come"
  expect(await ask(message)).toMatch(/^Intent card arrival .* public keys sent earlier .* no certificate\.$/)
  expect(await sentBy('intent')).toEqual(sentForLong)

  const [download] = await Promise.all([page.waitForEvent('download'), page.click('#intent .wire a')])
  const [ciphertext, wire] = [readFileSync(await download.path()), Buffer.concat(frames)]
  expect(await pixelsOf('#intent .bytes')).toEqual([...ciphertext.subarray(0, 2464)])
  // It crosses in two frames.
  const ends = [ciphertext.subarray(0, 4096), ciphertext.subarray(-4096)]
  expect([...ends, message].map((part) => wire.includes(part))).toEqual([true, true, false])
  expect(wire.length / sentForLong.total).toBeCloseTo(1, 1)
})

it('certifies a drawn digit, and shows what each scheme sent', async () => {
  frames.length = 0
  await draw(3)
  expect(await answerOf('phoenix')).toMatch(
    /^Certified 3 Copies that agree at least \d+ Radius 0\.353 Sent [\d.]+ [kM]B .* Time [\d.]+ m?s/,
  )
  for (const binding of ['unit', 'phase']) expect(await answerOf(binding)).toMatch(/^Predicted 3 /)
  expect(await answerOf('phoenix')).toMatch(
    / \d+ refreshes [\d.]+ [kM]B .* noisy copies of your digit voted, still encrypted/,
  )
  expect(Buffer.concat(frames).length / (await sentBy('phoenix')).total).toBeCloseTo(1, 1.5)
  if (SCREENSHOT) {
    await page.mouse.move(0, 0)
    const height = await page.locator('.terms').evaluate(({ offsetTop }) => offsetTop)
    await sharp(await page.screenshot({ fullPage: true, clip: { x: 0, y: 0, width: DESKTOP.width, height } }))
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

it('is accessible, and explains each term that it marks', async () => {
  expect(await accessibilityFaults()).toEqual([])
  const terms = await page.locator('a.term').evaluateAll((links) => links.map(({ hash }) => hash))
  expect(terms.length).toBeGreaterThan(4)
  for (const term of terms) expect(await textOf(`.terms ${term} dd`)).toMatch(/\.$/)
})

it('keeps progress and answers in view on a phone', async () => {
  await page.emulateMedia({ colorScheme: 'dark' })
  await page.setViewportSize(PHONE)
  const shown = await watchProgress('#summary a:has(progress[value])')
  await press('Example 5')
  await expect.poll(shown, { timeout: 120_000 }).toContain('is computing')
  await answerOf('phoenix')
  expect((await page.innerText('#summary')).replace(/\s+/g, ' ')).toBe(
    'Phoenix Certified 5 CSPS, phase Predicted 5 CSPS, unit Predicted 5',
  )
  expect(await page.locator('#summary').boundingBox()).toEqual({
    x: 0,
    y: 591,
    width: PHONE.width,
    height: 73,
  })
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(PHONE.width)
  await ask("My new card still hasn't come")
  const intent = await page.locator('#intent .label').boundingBox()
  expect(intent.y + intent.height).toBeLessThan(591)
  expect(await accessibilityFaults()).toEqual([])
  await page.setViewportSize(DESKTOP)
})

it.each([
  ['shows', () => answerOf('phase')],
  ['is on its way', () => {}],
])('drops an answer that %s when a stroke starts', async (_, wait) => {
  await page.evaluate(() => {
    const shown = () =>
      [...document.querySelectorAll('.source ~ * .label, #summary .label')]
        .map(({ textContent }) => textContent)
        .join('')
    const labels = new Set()
    window.labels = labels
    const watch = () => {
      labels.add(shown())
      new MutationObserver(() => labels.add(shown())).observe(document.body, {
        subtree: true,
        childList: true,
      })
    }
    addEventListener('pointerdown', ({ target }) => target.id === 'pad' && watch())
  })
  await press('Example 7')
  await wait()
  await page.hover('#pad')
  await page.mouse.down()
  await page.waitForTimeout(1000)
  expect(await page.evaluate('[...labels]')).toEqual([''])
  expect(await page.locator('.source ~ .scheme[data-status=idle]').count()).toBe(3)
  await page.mouse.up()
})

it('drops an intent when the message changes', async () => {
  await page.locator('#message').press('s')
  expect(await textOf('#intent .verdict')).toBe('Waiting for a message ')
})

it('reads a small digit drawn by touch in a corner', async () => {
  await draw(4, { size: 0.25, inset: 0.05, byTouch: true })
  expect(await answerOf('phase')).toMatch(/^Predicted 4 /)
})

it('takes no file', async () => {
  expect(await page.locator('input[type=file]').count()).toBe(0)
})

async function expectNoServer() {
  for (const scheme of ['unit', 'phase', 'phoenix'])
    expect(await answerOf(scheme)).toMatch(/^No server The server has stopped, or cannot be reached\./)
}

it('says so plainly when its server dies in the middle of a prediction', async () => {
  const childOf = (pid, command) => Number(execFileSync('pgrep', ['-P', String(pid), '-f', command]))
  const server = childOf(playground.pid, 'main.js serve')
  const worker = childOf(server, 'process.js')
  // Or the answer might come first.
  process.kill(worker, 'SIGSTOP')
  try {
    await press('Example 7')
    await page
      .locator('#phoenix .headline', { hasText: /Sending|queue|computing/ })
      .waitFor({ timeout: 30_000 })
  } finally {
    for (const pid of [server, worker]) process.kill(pid, 'SIGKILL')
  }
  expect(await answerOf('phoenix')).toMatch(/^No server /)
  await press('Classify')
  await expectNoServer()
})

it('says the same when the command stops, and goes on when it is back', async () => {
  expect(await playground.stop()).toBe(0)
  await press('Classify')
  await expectNoServer()
  playground = await startPlayground(['--port', playground.url.port, '--data-dir', dataDir])
  await press('Classify')
  expect(await answerOf('phoenix')).toMatch(/^Certified 7 /)
  expect(await answerOf('phase')).toMatch(/^Predicted 7 /)
})

it('sends nothing under unit to a server that it did not start', async () => {
  const models = newFolder()
  for (const name of ['mnist-csps', 'mnist-csps-phase'])
    cpSync(packagePath('examples/models', name), join(models, name), { recursive: true })
  const other = await startServer(models)
  await page.goto('about:blank')
  playground = await startPlayground(['--port', '0', '--server', other.address])
  await page.goto(playground.url.href)
  await press('Example 7')
  expect(await answerOf('phase')).toMatch(/^Predicted 7 /)
  expect(await answerOf('unit')).toMatch(/^Not sent /)
  expect(await textOf('#unit .wire code')).toBe('')
  expect(await ask('Where is my card?')).toMatch(/^Failed .*banking-intents/)
})
