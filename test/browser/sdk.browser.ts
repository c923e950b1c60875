// The SDK in real browsers, bundled as an app's would be, under a strict content security policy.

import { cpSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { build as esbuild } from 'esbuild'
import sharp from 'sharp'
import { build as vite } from 'vite'
import { afterEach, beforeAll, describe, expect, test } from 'vitest'
import { BROWSERS, launch } from '../../bench/browser/browsers.js'
import { startSite } from '../../bench/browser/site.js'
import { Encoder } from '../../common/encoder/encoder.js'
import { planCost } from '../../common/models/traffic.js'
import { packagePath } from '../../common/paths.js'
import { INCREMENT_BYTES } from '../../sdk/phoenix/key-maker.js'
import * as tiny from '../support/encoders.js'
import { scoresModel, withThreeParts } from '../support/models.js'
import { applicants, loanLogit, loansModel } from '../support/pipelines.js'
import { startRelay } from '../support/relay.js'
import { atEnd, filesIn, modelsFolder, newFolder, runVeil, startServer, webFor } from '../support/server.js'

const folder = newFolder()
const site = await startSite(folder)
atEnd(site.close)

const scores = await scoresModel({ plans: ['one-round'] })
const large = withThreeParts(scores, 'large')
const models = await modelsFolder(scores, large, await loansModel({ plans: ['one-round'] }))
for (const name of ['mnist-phoenix', 'mnist-csps-phase']) {
  cpSync(packagePath('examples/models', name), join(models, name), { recursive: true })
}
const saved = (name, content) => {
  writeFileSync(join(folder, name), content)
  return join(folder, name)
}
const stripes = tiny.photograph(61, 43)
const stripesFile = saved('stripes.png', await sharp(stripes.data, { raw: stripes }).png().toBuffer())
for (const [name, ...flags] of [
  [
    ...[
      'texts',
      saved('linear.onnx', tiny.linearHead()),
      '--encoder',
      saved('text.onnx', tiny.textEncoder(tiny.LARGE_TABLE)),
    ],
    ...[
      '--tokenizer',
      saved('tokenizer.json', tiny.tokenizerJson()),
      '--max-tokens',
      '6',
      '--pooling',
      'mean',
    ],
    ...['--normalize', '--calibration', saved('texts.csv', 'text\nmy card\nlost\nwhere is a cafe')],
  ],
  [
    ...['photographs', saved('whole.onnx', tiny.photographModel()), '--public-until', tiny.FEATURES],
    ...['--calibration', stripesFile, '--input-range', '0,1'],
  ],
]) {
  const compiled = await runVeil([
    'compile',
    ...flags,
    '--name',
    name,
    '--out',
    models,
    '--plans',
    'one-round',
  ])
  expect(compiled.status, compiled.stderr).toBe(0)
  cpSync(join(models, name, 'encoder.veil'), join(folder, `${name}.veil`))
}
const server = await startServer(models, { flags: webFor(site.origin) })
const address = `ws://${server.webAddress}`

// The example goes through Vite, and a page that lends the whole SDK to the tests through esbuild.
await vite({
  root: packagePath('examples/web'),
  base: './',
  logLevel: 'error',
  build: { outDir: join(folder, 'example') },
})
for (const file of filesIn(join(folder, 'example'))) {
  writeFileSync(file, readFileSync(file, 'utf8').replace('ws://127.0.0.1:50052', address))
}
await esbuild({
  stdin: {
    contents: `import * as veil from 'veil-inference/sdk'; globalThis.veil = veil`,
    resolveDir: packagePath(),
  },
  bundle: true,
  format: 'esm',
  splitting: true,
  outdir: folder,
})
writeFileSync(
  join(folder, 'index.html'),
  '<link rel=icon href=data:,><script type=module src=stdin.js></script>',
)
cpSync(packagePath('examples/heads/mnist-csps-phase.onnx'), join(folder, 'head.onnx'))

const digitPath = (digit) => packagePath(`examples/digits/${digit}.png`)
const pixelsOf = async (digit) => [
  ...(await sharp(digitPath(digit)).resize(28, 28).flatten().greyscale().raw().toBuffer()),
]
const sum = (numbers) => [...numbers].reduce((total, number) => total + number, 0)

/** Runs in the page. */
async function predict([address, keyDir, model = 'scores']) {
  const client = await veil.connect(address, { keyDir })
  const { label, keyBytesSent } = await (await client.phoenix(model)).predict([0, 1, 0, 0])
  const keys = (await client.listKeys()).map(({ id }) => id)
  await client.close()
  return { label, keyBytesSent, keys }
}

describe.each(BROWSERS)('%s', (name) => {
  const faults = []
  let browser

  async function open(path = '/', context = browser) {
    const page = await context.newPage()
    page.setDefaultTimeout(280_000)
    page.on('pageerror', (error) => faults.push(error.message))
    await page.exposeFunction('reportFault', (fault) => faults.push(fault))
    await page.addInitScript(() =>
      addEventListener('securitypolicyviolation', ({ blockedURI }) => reportFault(`Blocked ${blockedURI}`)),
    )
    await page.goto(site.origin + path)
    return page
  }

  beforeAll(async () => {
    browser = await launch(name, newFolder())
    return () => browser.close()
  })
  afterEach(() => expect(faults.splice(0)).toEqual([]))

  test('certifies a digit in the example, for under 1 MB of script', async () => {
    site.scripts.clear()
    const page = await open('/example/')
    await page.setInputFiles('input', digitPath(7))
    await page.waitForSelector('output:not(:has-text("%")):not(:has-text("never sees"))')
    expect(await page.textContent('output')).toMatch(/^Certified 7, within radius 0\.35/)
    expect(sum(site.scripts.values())).toBeLessThan(1e6)
    await page.close()
  })

  test('streams under CSPS, without the encryption library', async () => {
    site.scripts.clear()
    const page = await open()
    const digits = Array.from({ length: 100 }, (_, index) => [0, 2, 7][index % 3])
    const labels = await page.evaluate(
      async ([address, frames]) => {
        const client = await veil.connect(address)
        const model = await client.csps('mnist-csps-phase', { head: '/head.onnx' })
        const inputs = frames.map((data) => ({
          data: Uint8Array.from(data),
          width: 28,
          height: 28,
          channels: 1,
        }))
        const labels = []
        for await (const { label, message } of model.predictStream(inputs, { ensemble: 8 }))
          labels.push(label ?? message)
        await client.close()
        return labels
      },
      [address, await Promise.all(digits.map(pixelsOf))],
    )
    expect(labels).toEqual(digits.map(String))
    expect([...site.scripts.keys()].filter((path) => /entry/.test(path))).toEqual([
      expect.stringMatching(/runtime/),
    ])
    await page.close()
  })

  test('takes texts and a photograph, and loads ONNX Runtime only for them', async () => {
    site.scripts.clear()
    const page = await open()
    const runtimes = () => [...site.scripts.keys()].filter((path) => /runtime-entry/.test(path))
    await page.evaluate(predict, [address, 'encoders'])
    expect(runtimes()).toEqual([])
    const { one, many, photograph } = await page.evaluate(async (address) => {
      const client = await veil.connect(address, { keyDir: 'encoders' })
      const texts = await client.phoenix('texts', { encoder: '/texts.veil' })
      const photographs = await client.phoenix('photographs', { encoder: '/photographs.veil' })
      const bitmap = await createImageBitmap(await (await fetch('/stripes.png')).blob())
      const canvas = new OffscreenCanvas(bitmap.width, bitmap.height).getContext('2d')
      canvas.drawImage(bitmap, 0, 0)
      const answers = {
        one: await texts.predict('Where is my card?'),
        many: await Array.fromAsync(texts.predictStream(Array(200).fill('我的 Café 😀'))),
        photograph: await photographs.predict(canvas.getImageData(0, 0, bitmap.width, bitmap.height)),
      }
      await client.close()
      return answers
    }, address)
    const near = (embedding) => tiny.scoresOf([...embedding]).map((score) => expect.closeTo(score, 2))
    expect(one).toMatchObject({
      truncated: true,
      scores: near(tiny.embeddingOf('where', 'is', 'my', 'card')),
    })
    expect(many).toMatchObject(Array(200).fill({ scores: near(tiny.embeddingOf('我', '的', 'cafe', '😀')) }))
    const inNode = await Encoder.open(readFileSync(join(folder, 'photographs.veil')))
    expect(photograph.scores).toEqual(near((await inNode.encode(stripes)).values))
    expect(runtimes()).toHaveLength(1)
    await page.close()
  })

  test('scores a table in bulk, with text and missing cells', async () => {
    const page = await open()
    const people = applicants(1500).with(0, { income: null, job: 'pilot', sex: 'F', id: 'A-7' })
    const results = await page.evaluate(
      async ([address, people]) => {
        const client = await veil.connect(address)
        const model = await client.phoenix('loans', { concurrency: 2 })
        const results = await Array.fromAsync(model.predictStream(people, { batchSize: 500, window: 3 }))
        await client.close()
        return results.map(({ scores, requestId }) => ({ score: scores[0], requestId }))
      },
      [address, people],
    )
    expect(results.map(({ score }) => score)).toEqual(
      people.map((person) => expect.closeTo(loanLogit(person), 2)),
    )
    expect(new Set(results.map(({ requestId }) => requestId)).size).toBe(3)
    await page.close()
  })

  test('ends with one key set when two tabs start at once, and finds it after a reload', async () => {
    const tabs = [await open(), await open()]
    const [first, second] = await Promise.all(tabs.map((tab) => tab.evaluate(predict, [address, 'shared'])))
    expect(first).toMatchObject({ label: 'second', keys: [expect.any(String)] })
    expect(second).toMatchObject({ label: 'second', keys: first.keys })
    await tabs[0].reload()
    expect(await tabs[0].evaluate(predict, [address, 'shared'])).toEqual({ ...first, keyBytesSent: 0 })
    for (const tab of tabs) await tab.close()
  })

  test('goes on with its secret and its keys after a reload in mid-upload', async () => {
    const { keyBytes } = planCost(large.description)
    const relay = await startRelay(server.webAddress, { bytesPerSecond: keyBytes / 4, roundTripMs: 10 })
    const slow = `ws://${relay.address}`
    const page = await open()
    const id = await page.evaluate(async (address) => {
      const client = await veil.connect(address, { keyDir: 'reloaded' })
      await new Promise((resolve) => {
        const onProgress = ({ stage, fraction }) => stage === 'uploading keys' && fraction > 0.5 && resolve(0)
        client.phoenix('large', { onProgress }).catch(() => {})
      })
      return (await client.listKeys())[0].id
    }, slow)
    await page.reload()
    const answer = await page.evaluate(predict, [slow, 'reloaded', 'large'])
    expect(answer).toMatchObject({ label: 'second', keys: [id] })
    expect(answer.keyBytesSent).toBeGreaterThan(0)
    expect(answer.keyBytesSent).toBeLessThan(keyBytes / 2 + 2 * INCREMENT_BYTES)
    await page.close()
  })

  test('answers under a full quota, and keeps the keys that it had', async () => {
    const QUOTA_KB = 30_000
    const cramped = await launch(name, newFolder(), {
      'dom.quotaManager.temporaryStorage.fixedLimit': QUOTA_KB,
    })
    atEnd(() => cramped.close())
    const page = await open('/', cramped)
    if (name === 'Chromium') {
      const session = await cramped.newCDPSession(page)
      await session.send('Storage.overrideQuotaForOrigin', {
        origin: site.origin,
        quotaSize: 1024 * QUOTA_KB,
      })
    }
    const early = await page.evaluate(predict, [address, 'early'])
    const refusal = await page.evaluate(async () => {
      const done = (target, event) =>
        new Promise((resolve) => {
          target[event] = target.onabort = () => resolve(target.error ?? target.result)
        })
      let error
      for (let blocks = 64; blocks >= 1; blocks = error ? blocks >> 1 : blocks) {
        const noise = new Uint8Array(blocks * 2 ** 14)
        for (let at = 0; at < noise.length; at += 2 ** 14)
          crypto.getRandomValues(noise.subarray(at, at + 2 ** 14))
        const request = indexedDB.open('ballast')
        request.onupgradeneeded = () => request.result.createObjectStore('ballast', { autoIncrement: true })
        const transaction = (await done(request, 'onsuccess')).transaction('ballast', 'readwrite')
        transaction.objectStore('ballast').add(noise)
        error = await done(transaction, 'oncomplete')
        transaction.db.close()
      }
      return error.name
    })
    expect(refusal).toBe('QuotaExceededError')

    expect(await page.evaluate(predict, [address, 'late'])).toMatchObject({ label: 'second' })
    await page.reload()
    expect(await page.evaluate(predict, [address, 'late'])).toMatchObject({ label: 'second' })
    expect(await page.evaluate(predict, [address, 'early'])).toEqual({ ...early, keyBytesSent: 0 })
    await cramped.close()
  })

  test('leaves a connection that has died in silence, and says so', async () => {
    const relay = await startRelay(server.webAddress)
    const page = await open()
    await page.evaluate(async (address) => {
      globalThis.changes = []
      globalThis.client = await veil.connect(address, {
        onConnectionChange: ({ status }) => changes.push(status),
      })
      await client.models()
    }, `ws://${relay.address}`)
    relay.strand()
    const outcome = await page.evaluate(async () => [(await client.models()).length > 0, changes])
    expect(outcome).toEqual([true, ['connected', 'disconnected', 'connected']])
    await page.close()
    relay.close()
  })

  test('names the cause of what a page cannot do', async () => {
    const page = await open()
    const messages = await page.evaluate((address) => {
      const attempts = [
        veil.connect('127.0.0.1:50051'),
        veil.connect(`${address}/?token=secret`),
        veil.connect('ws://127.0.0.1:2', { retrySeconds: 0 }).then((client) => client.models()),
        veil.connect(address).then((client) => client.csps('mnist-csps-phase', { head: '/absent.onnx' })),
      ]
      return Promise.all(attempts.map((attempt) => attempt.catch(({ message }) => message)))
    }, address)
    const causes = [/--web-listen/, /^(?!.*secret).*`token`/, /--web-origin/, /absent\.onnx.*404/]
    expect(messages).toEqual(causes.map((cause) => expect.stringMatching(cause)))
    // Firefox reports a socket that failed as the page's error.
    faults.splice(0, faults.length, ...faults.filter((fault) => !fault.includes('ws://127.0.0.1:2')))
    await page.close()
  })
})
