// `examples/web`, which people copy, in Chromium. The tests run in order.

import { cpSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { chromium } from 'playwright-core'
import sharp from 'sharp'
import { build } from 'vite'
import { expect, test } from 'vitest'
import { chromiumOptions } from '../../bench/browser/browsers.js'
import { startSite } from '../../bench/browser/site.js'
import { packagePath } from '../../common/paths.js'
import { atEnd, filesIn, newFolder, startServer, webFor } from '../support/server.js'

const [folder, models, pictures] = [newFolder(), newFolder(), newFolder()]
const site = await startSite(folder)
atEnd(site.close)
cpSync(packagePath('examples/models/mnist-phoenix'), join(models, 'mnist-phoenix'), { recursive: true })
const server = await startServer(models, { flags: webFor(site.origin) })
await build({ root: packagePath('examples/web'), base: './', logLevel: 'error', build: { outDir: folder } })
for (const file of filesIn(folder))
  writeFileSync(file, readFileSync(file, 'utf8').replace('ws://127.0.0.1:50052', server.webUrl))

const browser = await chromium.launch(chromiumOptions())
atEnd(() => browser.close())
const page = await browser.newPage()
page.setDefaultTimeout(280_000)
await page.goto(site.origin)

async function saved(name, image) {
  await image.toFile(join(pictures, name))
  return join(pictures, name)
}

async function answer() {
  await page.waitForSelector('input:enabled')
  return page.textContent('output')
}

const digit = (name) => packagePath(`examples/digits/${name}.png`)

test('reads a digit that has no red in it', async () => {
  const colour = await sharp(digit(7)).flatten().toColourspace('srgb').png().toBuffer()
  await page.setInputFiles('input', await saved('cyan.png', sharp(colour).linear([0, 1, 1], [0, 0, 0])))
  expect(await answer()).toMatch(/^Certified 7, .*cyan\.png/)
})

test('takes down the last certificate as soon as another file is chosen, during an outage too', async () => {
  await server.stop('SIGKILL')
  await page.setInputFiles('input', digit(3))
  expect(await page.textContent('output')).toMatch(/^3\.png: /)
  await server.restart()
  expect(await answer()).not.toContain('Certified 7')
})

test('lets the same file be chosen again', async () => {
  // A browser fires no `change` for the file that the input already holds.
  expect(await page.inputValue('input')).toBe('')
  await page.setInputFiles('input', digit(3))
  expect(await answer()).toMatch(/^Certified 3, /)
})

test('certifies nothing of a picture that is blank once it is laid on black', async () => {
  const clear = { width: 28, height: 28, channels: 4, background: '#0008' }
  await page.setInputFiles('input', await saved('clear.png', sharp({ create: clear })))
  expect(await answer()).toMatch(/^It is blank/)
})
