// Endings, scales and tags under real encryption, alone and in bulk, and through the commands.

import { readFileSync } from 'node:fs'
import { parse } from 'csv-parse/sync'
import { expect, test } from 'vitest'
import { compile } from '../../compiler/compile.js'
import { importOnnx } from '../../compiler/import/import.js'
import { saveModel } from '../../compiler/store/save.js'
import { collect } from '../support/files.js'
import { encode } from '../support/imports.js'
import { scattered } from '../support/onnx.js'
import { csvOf } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'
import { newClient, newFolder, runVeil, startServer } from '../support/server.js'

const { path, write } = scratchFolder()
const rows = Array.from({ length: 200 }, (_, at) => scattered(2, at)).filter(
  ([a, b]) => Math.min(Math.abs(a), Math.abs(b), Math.abs(a + b - 1)) > 0.01,
)

const TAGS = ['east', 'north', '<far>']
const tagsOf = ([a, b]) => TAGS.filter((_, tag) => [a, b, a + b - 1][tag] > 0)
const tagger = write(
  'tags.onnx',
  encode(['n', 2], (g, x) =>
    g.op('Sigmoid', [g.op('Gemm', [x, g.floats([2, 3], [1, 0, 1, 0, 1, 1]), g.floats([3], [0, 0, -1])])]),
  ),
)
const tagged = write(
  'tagged.csv',
  csvOf(
    rows.map((row) => ({
      a: row[0],
      b: row[1],
      ...Object.fromEntries(TAGS.map((tag) => [tag, Number(tagsOf(row).includes(tag))])),
    })),
  ),
)
const compileTagger = (...flags) =>
  runVeil(['compile', tagger, '--name', 'tags', '--calibration', tagged, '--out', path('models'), ...flags])

/** A rate, a price, and a count that spans five powers of ten. */
const valuesOf = ([a, b]) => [0.04 + 0.01 * a, 4e5 + 3e5 * b, Math.exp(3 * a + 3 * b)]
const regression = encode(['n', 2], (g, x) => {
  const plain = g.op('Gemm', [x, g.floats([2, 2], [0.01, 0, 0, 3e5]), g.floats([2], [0.04, 4e5])])
  return g.op('Concat', [plain, g.op('Exp', [g.op('MatMul', [x, g.floats([2, 1], [3, 3])])])], { axis: 1 })
})
const imported = await importOnnx(write('values.onnx', regression), { reveal: 'values' })
const calibration = rows.map((input) => ({ input }))
const [{ model }, compiled] = await Promise.all([
  compile({ ...imported, name: 'values', labels: [], calibration, plans: ['one-round'] }),
  compileTagger('--labels', TAGS.join(), '--plans', 'one-round'),
])
await saveModel(model, path('models'))
const server = await startServer(path('models'))

test('each value is right to its own scale, alone and in bulk', async () => {
  const remote = await (await newClient(server.address)).phoenix('values', { plan: 'one-round' })
  const results = [await remote.predict(rows[0]), ...(await collect(remote.predictStream(rows.slice(1))))]
  expect(results.at(-1).bytesSent).toBeLessThan(results[0].bytesSent)
  for (const [at, { values }] of results.entries())
    expect(valuesOf(rows[at]).map((value, target) => values[target] / value)).toEqual(
      new Array(3).fill(expect.closeTo(1, 3)),
    )
})

test('predict lists the tags that apply, which may be none', async () => {
  expect(compiled.stdout).toMatch(/tags +3, of which any number may apply.*accuracy +100%/s)
  const flags = ['--server', server.address, '--key-dir', newFolder(), '--output', path('out.csv')]
  await runVeil(['predict', tagged, '--model', 'tags', ...flags])
  const written = parse(readFileSync(path('out.csv')), { columns: true })
  expect(written.map(({ labels }) => labels)).toEqual(rows.map((row) => tagsOf(row).join(';')))
  expect(Number(written[0]['probability east'])).toBeCloseTo(1 / (1 + Math.exp(-rows[0][0])), 3)
})

test('evaluate counts each tag', async () => {
  const data = write(
    'truth.csv',
    'a,b,label\n0.5,-0.5,east\n0.5,-0.5,east;north\n-0.5,-0.5,\n0.8,0.8,east;north\n',
  )
  const flags = ['--data', data, '--threads', '1', '--json', '--report', path('report.html')]
  const { stdout } = await runVeil(['evaluate', path('models/tags'), ...flags])
  expect(JSON.parse(stdout)).toMatchObject({
    accuracy: 0.5,
    fidelity: 1,
    f1: 0.8,
    tags: [
      { label: 'east', inputs: 3, precision: 1, recall: 1 },
      { label: 'north', inputs: 2, precision: 1, recall: 0.5 },
      { label: '<far>', inputs: 0, precision: 0, recall: null },
    ],
  })
  expect(readFileSync(path('report.html'), 'utf8')).toMatch(/By tag.*<td>&lt;far&gt;<\/td>/s)
})

test('tags are refused a certificate', async () => {
  expect(await compileTagger('--sigma', '0.5')).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/several tags/),
  })
})
