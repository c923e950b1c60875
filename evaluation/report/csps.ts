// `veil evaluate --head --report`: a CSPS model's accuracy, beside what it gives away.

import type { CspsDescription } from '../../common/models/description.js'
import type { CspsEvaluation } from '../csps.js'
import { count, cspsRows, percent } from './figures.js'
import { Page, type PageNode } from './page.js'

const EXPOSURE: Record<CspsDescription['binding'], string> = {
  unit: "The unit binding is not encryption: the server sees each input's Fourier magnitudes exactly.",
  phase: 'Under the phase binding, what is sent is independent of the input.',
}

export function renderCspsReport(
  model: CspsDescription,
  evaluation: CspsEvaluation,
  dataName: string,
): string {
  const page = new Page()
  const { name, version, binding, labels, audit } = model
  const rows = evaluation.classes.map(({ inputs, right }, index) => [
    labels[index],
    count(inputs),
    inputs > 0 ? percent(right / inputs) : '–',
  ])
  return page.render([
    page.element('h1', [name]),
    page.element('p', [
      `Version ${version}, evaluated on ${dataName} as a client would send it: with fresh secrets, in float16.`,
    ]),
    page.figures(cspsRows(evaluation)),
    page.section(
      'Accuracy by class',
      'The share of the inputs of each true class that were classified rightly.',
      page.table(['Class', 'Inputs', 'Accuracy'], rows),
    ),
    page.section('What the server sees', EXPOSURE[binding]),
    auditSection(page, audit),
  ])
}

/** The stored audit goes in a table, since cards are for what this run measured. */
function auditSection(page: Page, audit: CspsDescription['audit']): PageNode {
  if (!audit) return page.element('p', ['This model has not been audited.'], { class: 'alert' })
  return page.section(
    'Stored audit: not measured in this run',
    'This run made no attack. These figures were saved with the model by an earlier audit, which had its own data.',
    page.table(
      ['Way to find the class', 'Accuracy in that audit'],
      [
        [`Best attack on what the server sees: ${audit.attack}`, percent(audit.accuracy)],
        ['The same on plain images', percent(audit.control)],
        ['Guessing', percent(audit.chance)],
      ],
    ),
  )
}
