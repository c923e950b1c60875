import { parseHTML } from 'linkedom'
import { expect, test } from 'vitest'
import { VerdictTally } from '../../toolkit/evaluation/tally.js'
import { renderReport } from '../../toolkit/report/report.js'
import { settleCertificate } from '../../toolkit/settings.js'

const MARKUP = '</text></svg><img src=x onerror="a()">&amp;'
const labels = ['<script>', MARKUP, '__proto__']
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

function report() {
  const tally = new VerdictTally(certificate, labels.length, 10)
  const add = (label, votes, verdict) =>
    tally.add({ label, cleanClass: 0, exact: { class: 0, votes, spread: 4 }, verdict })
  add(0, 128, { class: 0, votes: 128 })
  add(0, 60, 'abstained')
  add(1, 100, { class: 0, votes: 120 })
  add(1, 128, 'outOfRange')
  const evaluation = { backend: 'simulated' as const, figures: tally.figures(), details: tally.details() }
  return renderReport({ ...model, certificate }, evaluation, MARKUP)
}

const html = report()
const { document } = parseHTML(html)
const texts = (selector, root = document) =>
  Array.from(root.querySelectorAll(selector), (node) => node.textContent)

test('the report shows four charts, the outcomes by class, and what went wrong', () => {
  expect(document.querySelectorAll('svg')).toHaveLength(4)
  expect(html).not.toContain('NaN')
  expect(html).toContain('Certificates are for the compiled network')
  expect(texts('svg text')).toEqual(expect.arrayContaining(['112 votes certify', 'planned range 10']))
  expect(Array.from(document.querySelectorAll('tr'), (row) => texts('td', row)).slice(1)).toEqual([
    [labels[0], '2', '50.00%', '0.00%', '50.00%', '0.00%'],
    [labels[1], '2', '0.00%', '50.00%', '0.00%', '50.00%'],
    [labels[2], '0', '–', '–', '–', '–'],
  ])
  expect(texts('.alert')).toEqual([
    expect.stringMatching(/would not give: 1/),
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
  expect(texts('dd', page)).toEqual(['8', '50.00%', '37.50%', '87.50%', '0', '0.0020'])
  expect(texts('svg', page)).toEqual([])
})
