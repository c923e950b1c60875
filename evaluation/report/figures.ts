// An evaluation's figures in words, for the terminal and the report alike.

import type { CspsEvaluation } from '../csps.js'
import type { Evaluation } from '../tally.js'

export type FigureRow = readonly [title: string, value: string]

export function percent(share: number): string {
  return `${(100 * share).toFixed(2)}%`
}

export function count(value: number): string {
  return value.toLocaleString('en')
}

/** Leaves out the figures that the evaluation does not have. */
function rowsOf(
  ...rows: [title: string, value: number | undefined, format: (value: number) => string][]
): FigureRow[] {
  return rows.flatMap(([title, value, format]): FigureRow[] =>
    value === undefined ? [] : [[title, format(value)]],
  )
}

const digits = (precision: number) => (value: number) => String(Number(value.toPrecision(precision)))

/** How well the model does. */
export function accuracyRows({ figures, details }: Evaluation): FigureRow[] {
  return rowsOf(
    ['Inputs', figures.inputs, count],
    ['Left out, as a client would refuse them', figures.refused || undefined, count],
    [details ? 'Accuracy without voting' : 'Accuracy in exact arithmetic', figures.cleanAccuracy, percent],
    ['Accuracy', figures.accuracy, percent],
    ['F1 over all tags', figures.f1, percent],
    ['Error (RMS)', figures.rmse, digits(5)],
    ["The original's error", figures.originalRmse, digits(5)],
    ['Certified', details && figures.certified, percent],
    ['Certified and right', details && figures.certifiedAccuracy, percent],
  )
}

/** A row for each tag, or for each of several targets, under a row of titles. */
export function outputTable({ figures: { tags, targets } }: Evaluation): string[][] | undefined {
  const share = (value: number | null): string => (value === null ? 'none' : percent(value))
  if (tags) {
    return [
      ['Tag', 'Inputs', 'Precision', 'Recall'],
      ...tags.map(({ label, inputs, precision, recall }) => [
        label,
        count(inputs),
        share(precision),
        share(recall),
      ]),
    ]
  }
  return (
    targets && [
      ['Target', 'Error (RMS)', "The original's error"],
      ...targets.map(({ rmse, originalRmse }, at) => [String(at), ...[rmse, originalRmse].map(digits(5))]),
    ]
  )
}

/** How closely the back end follows exact arithmetic. Of the counts of faults, only that of false answers is shown at 0. */
export function agreementRows({ figures, details }: Evaluation): FigureRow[] {
  const rows = rowsOf(
    ['Same answer as the original (fidelity)', figures.fidelity, percent],
    ['Same answer as in exact arithmetic', figures.agreement, percent],
    ['Certificates lost to close votes', details?.lost || undefined, count],
    ['False certificates', details && figures.unsound, count],
    ['Certificates that claim too many votes', (details && figures.overcounted) || undefined, count],
    ['Too close to tell', figures.abstained || undefined, count],
    [
      'Other classes than in exact arithmetic',
      figures.abstained === undefined ? undefined : figures.unsound,
      count,
    ],
    ['No answer, for leaving the planned range', figures.outOfRange || undefined, count],
    ['Largest gap from the simulated vote count', figures.maxCountDrift, digits(2)],
    ['Largest error in a logit', figures.rmse === undefined ? figures.maxScoreError : undefined, digits(2)],
    ['Largest change in a value', figures.maxValueError, digits(2)],
  )
  return figures.plan ? [['Plan', figures.plan], ...rows] : rows
}

export function cspsRows({ figures }: CspsEvaluation): FigureRow[] {
  return [
    ['Inputs', count(figures.inputs)],
    ['Accuracy', percent(figures.accuracy)],
    ['Binding', figures.binding],
    ['Secrets for each input', count(figures.ensemble)],
  ]
}
