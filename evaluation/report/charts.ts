// The report's charts, as SVG elements of the page's own document.

import * as Plot from '@observablehq/plot'
import type { CertificateSettings } from '../../common/models/description.js'
import { formatRadius } from '../../compiler/summary/numbers.js'
import type { Details } from '../tally.js'
import type { Page, PageNode } from './page.js'

/** From Okabe and Ito's palette, which survives colour blindness. */
const COLOURS = { good: '#0072b2', wrong: '#d55e00', neutral: '#a6adb4', warning: '#e69f00' }

export const OUTCOMES = [
  { key: 'certifiedRight', title: 'Certified, right', colour: COLOURS.good },
  { key: 'certifiedWrong', title: 'Certified, wrong', colour: COLOURS.wrong },
  { key: 'abstained', title: 'Abstained', colour: COLOURS.neutral },
  { key: 'outOfRange', title: 'Out of range', colour: COLOURS.warning },
] as const

/** More bars than this would be thinner than a few pixels. */
const MAX_VOTE_BARS = 130

/** Each chart is drawn at both widths and the style sheet shows one, since shrinking it would shrink its text. */
const WIDTHS = { wide: 760, narrow: 358 }

function draw(page: Page, ariaLabel: string, options: Plot.PlotOptions): PageNode {
  const { document } = page
  const frame = { height: 280, marginLeft: 48, marginRight: 24, marginTop: 44, marginBottom: 44 }
  const charts = Object.entries(WIDTHS).map(([className, width]) =>
    Plot.plot({ document, ariaLabel, className, style: { fontSize: '12px' }, width, ...frame, ...options }),
  )
  return page.element('figure', charts)
}

function threshold(x: number, text: string, textAnchor: 'middle' | 'end' = 'end'): Plot.Markish[] {
  return [
    Plot.ruleX([x], { strokeDasharray: '4 3' }),
    Plot.text([x], { x: () => x, text: () => text, frameAnchor: 'top', textAnchor, dy: -14 }),
  ]
}

/** A square-root axis keeps the rare inputs, which matter most here, visible beside the common ones. */
function countAxis(): Plot.ScaleOptions {
  const tickFormat = (count: number): string => (Number.isInteger(count) ? count.toLocaleString('en') : '')
  return { type: 'sqrt', label: 'Inputs (square-root scale)', grid: true, ticks: 6, tickFormat }
}

export function accuracyChart(
  page: Page,
  { accuracyByRadius }: Details,
  { radius }: CertificateSettings,
): PageNode {
  const largest = accuracyByRadius[accuracyByRadius.length - 1].radius
  const points = [
    { ...accuracyByRadius[0], radius: 0 },
    ...accuracyByRadius,
    { radius: largest, accuracy: 0 },
  ]
  const curve = { x: 'radius', y: 'accuracy', curve: 'step-before' } as const
  return draw(page, 'Certified accuracy against radius', {
    x: { label: 'Radius', domain: [0, 1.1 * largest] },
    y: { label: 'Certified accuracy', domain: [0, 1], tickFormat: '%', ticks: 5, grid: true },
    marks: [
      Plot.areaY(points, { ...curve, fill: COLOURS.good, fillOpacity: 0.12 }),
      Plot.lineY(points, { ...curve, stroke: COLOURS.good, strokeWidth: 2 }),
      threshold(radius, `radius ${formatRadius(radius)}`, 'middle'),
    ],
  })
}

export function votesChart(page: Page, { votes }: Details, { votesNeeded }: CertificateSettings): PageNode {
  // Bars are counted from the threshold, so that none straddles it.
  const width = Math.ceil(votes.length / MAX_VOTE_BARS)
  const bars: { from: number; to: number; inputs: number }[] = []
  for (let start = (votesNeeded % width) - width; start < votes.length; start += width) {
    const [from, to] = [Math.max(0, start), Math.min(votes.length, start + width)]
    bars.push({ from, to, inputs: votes.slice(from, to).reduce((sum, count) => sum + count, 0) })
  }
  const fill = ({ from }: { from: number }): string => (from >= votesNeeded ? COLOURS.good : COLOURS.neutral)
  return draw(page, 'Inputs by their votes', {
    x: { label: 'Votes', domain: [0, votes.length] },
    y: countAxis(),
    marks: [
      Plot.rectY(bars, { x1: 'from', x2: 'to', y: 'inputs', fill }),
      Plot.ruleY([0]),
      threshold(votesNeeded, `${votesNeeded} votes certify`),
    ],
  })
}

export function classesChart(page: Page, { classes }: Details, labels: readonly string[]): PageNode {
  const parts = classes.flatMap((tally, index) =>
    OUTCOMES.map(({ key, colour }) => ({ index, colour, share: tally[key] / (tally.inputs || 1) })),
  )
  const shortened = (index: number): string =>
    labels[index].replace(/\s/g, ' ').replace(/^(.{15}).{2,}/u, '$1…')
  return draw(page, 'Outcomes by true class', {
    height: 56 + 24 * classes.length,
    marginTop: 12,
    marginLeft: 24 + 8 * Math.max(4, ...classes.map((_, index) => shortened(index).length)),
    x: { label: "Share of the class's inputs", domain: [0, 1], tickFormat: '%' },
    y: { type: 'band', label: null, tickFormat: shortened },
    marks: [Plot.barX(parts, { x: 'share', y: 'index', fill: 'colour' })],
  })
}

export function rangeChart(page: Page, { spreads: { binWidth, counts }, plannedRange }: Details): PageNode {
  const bars = counts.map((inputs, bin) => ({ from: bin * binWidth, to: (bin + 1) * binWidth, inputs }))
  const fill = ({ from }: { from: number }): string =>
    from + binWidth / 2 < plannedRange ? COLOURS.good : COLOURS.warning
  return draw(page, 'Differences between logits against the planned range', {
    x: { label: 'Largest difference between two logits' },
    y: countAxis(),
    marks: [
      Plot.rectY(bars, { x1: 'from', x2: 'to', y: 'inputs', fill, insetRight: 1 }),
      Plot.ruleY([0]),
      threshold(plannedRange, `planned range ${Number(plannedRange.toPrecision(3))}`),
    ],
  })
}
