import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { parseHTML } from 'linkedom'
import { expect, test } from 'vitest'
import { settleCertificate } from '../../compiler/settings.js'
import { formatRadius } from '../../compiler/summary/numbers.js'
import { renderCspsReport } from '../../evaluation/report/csps.js'
import { assertReportWritable } from '../../evaluation/report/file.js'
import { renderReport } from '../../evaluation/report/report.js'
import { VerdictTally } from '../../evaluation/tally.js'
import { newFolder } from '../support/server.js'

const MARKUP = '</text></svg><img src=x onerror="a()">&amp;'
const labels = ['<script>', MARKUP, 'fair', '__proto__']
const noise = { guarantee: 'fairness' as const, sigma: [2, 0] }
const certificate = settleCertificate(
  { noise, tau: 0.76, alpha: 0.001, samples: 128, preselectSamples: 32, argmax: 'minimax' },
  2,
)
const model = {
  name: 'loans',
  version: '0'.repeat(16),
  labels,
  input: { shape: [2], min: [0], max: [1], features: ['age', MARKUP] },
}

function report(input = model.input) {
  const tally = new VerdictTally(certificate, labels.length, 10)
  const add = (label, votes, verdict) =>
    tally.add({ label, cleanClass: 0, exact: { class: 0, votes, spread: 4 }, verdict })
  add(0, 128, { class: 0, votes: 128 })
  tally.add({
    label: 2,
    cleanClass: 2,
    exact: { class: 2, votes: 120, spread: 4 },
    verdict: { class: 2, votes: 120 },
  })
  add(0, 60, 'abstained')
  add(1, 100, { class: 0, votes: 120 })
  add(1, 128, 'outOfRange')
  const evaluation = { backend: 'simulated' as const, figures: tally.figures(), details: tally.details() }
  return renderReport({ ...model, input, certificate }, evaluation, MARKUP)
}

const html = report()
const { document } = parseHTML(html)
const texts = (selector, root = document) =>
  Array.from(root.querySelectorAll(selector), (node) => node.textContent)
const rowsOf = (table) => Array.from(table.querySelectorAll('tr'), (row) => texts('td', row)).slice(1)
const [byRadius, byClass] = document.querySelectorAll('table')

test('the report shows four charts, the outcomes by class, and what went wrong', () => {
  expect(document.querySelectorAll('figure')).toHaveLength(4)
  expect(html).not.toContain('NaN')
  expect(html).toContain('Certificates are for the compiled network')
  expect(texts('svg text')).toEqual(expect.arrayContaining(['112 votes certify', 'planned range 10']))
  expect(rowsOf(byClass)).toEqual([
    [labels[0], '2', '50.00%', '0.00%', '50.00%', '0.00%'],
    [labels[1], '2', '0.00%', '50.00%', '0.00%', '50.00%'],
    [labels[2], '1', '100.00%', '0.00%', '0.00%', '0.00%'],
    [labels[3], '0', '–', '–', '–', '–'],
  ])
  expect(texts('.alert')).toEqual([
    expect.stringMatching(/would not give: 1/),
    expect.stringMatching(/more votes than exact.*: 1/),
    expect.stringMatching(/planned range: 1/),
  ])
})

test('labels and names stay text, and the page loads nothing', () => {
  expect(html).not.toMatch(/<script|<img|<link|href=|url\(|@import/)
  expect(texts('svg text')).toContain('<script>')
  expect(texts('p').filter((text) => text.includes(MARKUP))).toHaveLength(2)
})

test('a model that reveals scores gets its figures and no charts', () => {
  const none = { certified: 0, certifiedAccuracy: 0, unsound: 0, overcounted: 0, outOfRange: 0 }
  const figures = {
    inputs: 8,
    cleanAccuracy: 0.5,
    accuracy: 0.375,
    agreement: 0.875,
    maxScoreError: 0.002,
    ...none,
  }
  const page = parseHTML(renderReport(model, { backend: 'encrypted', figures }, 'data.csv')).document
  expect(texts('dd', page)).toEqual(['8', '50.00%', '37.50%', '87.50%', '0.002'])
  expect(texts('svg', page)).toEqual([])
  const strayed = { backend: 'encrypted', figures: { ...figures, outOfRange: 3 } }
  expect(texts('dd', parseHTML(renderReport(model, strayed, 'data.csv')).document)).toContain('3')
})

test('a column that is ignored is not said to be held equal', () => {
  const plain = { isText: false, categories: [], takesOthers: true, takesMissing: false, step: 0 }
  const columns = [false, true].map((isIgnored) => ({ ...plain, isIgnored }))
  const page = report({ ...model.input, features: ['age', 'sex'], columns })
  expect(page).toContain('anyone, whatever their sex, who differs by less than 1.41 in age')
  expect(page).not.toContain('must be equal')
})

test('a regression is described without classes, and says what refusals leave out', () => {
  const figures = { inputs: 8, refused: 2, rmse: 3, originalRmse: 2.9, maxValueError: 0.1, outOfRange: 0 }
  const page = parseHTML(renderReport({ ...model, labels: [] }, { backend: 'clear', figures }, 'a')).document
  expect(texts('p, dt', page).join()).not.toMatch(/class|logit|fidelity/i)
  expect(texts('.alert', page)).toEqual([expect.stringMatching(/refuse 2 of the 10 .* leaves them out/)])
})

test('a table gives certified accuracy by radius', () => {
  // Φ⁻¹(0.76) is 0.70630. At α = 0.001, 120 votes of 128 support 1.008, and all of them 1.6208.
  expect(rowsOf(byRadius)).toEqual([
    ...['0.7063', '0.8', '0.9', '1'].map((radius) => [radius, '40.00%']),
    ...['1.1', '1.2', '1.3', '1.4', '1.5', '1.6', '1.62'].map((radius) => [radius, '20.00%']),
  ])
})

test('a radius is never rounded up', () => {
  expect(formatRadius(0.35315128)).toBe('0.3531')
  fc.assert(
    fc.property(fc.double({ min: 1e-6, max: 1e6, noNaN: true }), (radius) => {
      const shown = Number(formatRadius(radius).replaceAll(',', ''))
      return shown <= radius && shown > 0.998 * radius
    }),
    { seed: 1 },
  )
})

test("a CSPS model's stored audit stands apart from what the run measured", () => {
  const audit = { attack: MARKUP, accuracy: 0.95, chance: 0.1, control: 0.96 }
  const figures = { inputs: 4, accuracy: 0.75, ensemble: 1, binding: 'unit' }
  const evaluation = { figures, classes: [{ inputs: 4, right: 3 }] }
  const page = parseHTML(renderCspsReport({ ...model, binding: 'unit', audit }, evaluation, 'data')).document
  expect(texts('dd', page)).toEqual(['4', '75.00%', 'unit', '1'])
  const stored = page.querySelector('section:last-child')
  expect(texts('h2', stored)).toEqual(['Stored audit: not measured in this run'])
  expect(rowsOf(stored).map(([, share]) => share)).toEqual(['95.00%', '96.00%', '10.00%'])
})

test('a path that cannot take the report is refused, and the check leaves no trace', async () => {
  const folder = newFolder()
  const earlier = join(folder, 'earlier.html')
  writeFileSync(earlier, 'kept')
  await expect(assertReportWritable(folder)).rejects.toThrow('it is a folder')
  await expect(assertReportWritable(join(folder, 'new/'))).rejects.toThrow('it is a folder')
  await expect(assertReportWritable(join(folder, 'no/r.html'))).rejects.toThrow('its folder does not exist')
  await expect(assertReportWritable(join(earlier, 'r.html'))).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
  })
  await assertReportWritable(earlier)
  await assertReportWritable(join(folder, 'new.html'))
  expect(readdirSync(folder)).toEqual(['earlier.html'])
  expect(readFileSync(earlier, 'utf8')).toBe('kept')
})
