// `veil evaluate --report`: one HTML page that needs no script and no network.

import type {
  CertificateSettings,
  InputDescription,
  PhoenixDescription,
} from '../../common/models/description.js'
import { formatRadius } from '../../compiler/summary/numbers.js'
import { similarityOf } from '../../sdk/phoenix/similar.js'
import type { Details, Evaluation } from '../tally.js'
import { accuracyChart, classesChart, OUTCOMES, rangeChart, votesChart } from './charts.js'
import { accuracyRows, agreementRows, count, outputTable, percent } from './figures.js'
import { Page, type PageNode } from './page.js'

export type ReportedModel = Pick<PhoenixDescription, 'name' | 'version' | 'labels' | 'input' | 'certificate'>

const BACKENDS: Record<Evaluation['backend'], string> = {
  clear: 'in exact arithmetic, without encryption',
  simulated: "by the server's own steps on plain numbers, with the noise of encryption simulated",
  encrypted: 'under real encryption',
}

/** What the figures mean, for each kind of answer. */
const WORDING = {
  certificates: {
    subject:
      'Certificates are for the compiled network, whose activations are polynomials. ' +
      "Fidelity is the share of inputs to which it gives the original network's class.",
    agreement:
      'Encryption computes approximately, so each verdict is compared with an exact count of the same noisy copies. ' +
      'A certificate is lost if only the exact count gives it, and false if the exact count does not.',
  },
  scores: {
    subject:
      'Scores are for the compiled network, whose activations are polynomials. ' +
      "Fidelity is the share of inputs to which it gives the original network's class.",
    agreement:
      "Each class and logit is compared with the compiled network's own. This model reveals scores and certifies nothing.",
  },
  classes: {
    subject:
      'Classes are for the compiled network, whose activations are polynomials. ' +
      "Fidelity is the share of inputs to which it gives the original network's class.",
    agreement:
      "Each class is compared with the compiled network's own. The model abstains where its top class is too close to tell.",
  },
  tags: {
    subject:
      'Tags are for the compiled network, whose activations are polynomials. Accuracy is the share of inputs that get ' +
      "exactly their true tags, and fidelity the share that get exactly the original network's.",
    agreement:
      "Each tag and logit is compared with the compiled network's own. Tags come with no certificate.",
  },
  values: {
    subject:
      'Values are for the compiled network, whose activations are polynomials. The errors are root mean squares of ' +
      'its first value against the label, over the inputs that stayed in range.',
    agreement: "Each value is compared with the original network's. A regression certifies nothing.",
  },
}

/** The most round radii that go in the table. */
const RADIUS_STEPS = 10

export function renderReport(model: ReportedModel, evaluation: Evaluation, dataName: string): string {
  const page = new Page()
  const { backend, details } = evaluation
  const { certificate } = model
  const { rmse, tags, abstained } = evaluation.figures
  const uncertified = abstained === undefined ? 'scores' : 'classes'
  const wording =
    WORDING[certificate ? 'certificates' : tags ? 'tags' : rmse === undefined ? uncertified : 'values']
  const agreement = page.section(
    'Agreement with exact arithmetic',
    wording.agreement,
    page.figures(agreementRows(evaluation)),
  )
  return page.render([
    page.element('h1', [model.name]),
    page.element('p', [`Version ${model.version}, evaluated on ${dataName} ${BACKENDS[backend]}.`]),
    page.element('p', [wording.subject]),
    page.figures(accuracyRows(evaluation)),
    ...alertsOf(evaluation).map((text) => page.element('p', [text], { class: 'alert' })),
    ...(certificate && details ? certificateSections(page, model, certificate, details) : []),
    ...outputSections(page, evaluation),
    agreement,
    ...(details ? [rangeSection(page, details)] : []),
  ])
}

function outputSections(page: Page, evaluation: Evaluation): PageNode[] {
  const [header, ...rows] = outputTable(evaluation) ?? []
  if (!header) return []
  const [title, explanation] = evaluation.figures.tags
    ? [
        'By tag',
        'Precision is how often a tag that was given is true, and recall how often a true tag was given.',
      ]
    : ['By target', "Each error is in its target's own units."]
  return [page.section(title, explanation, page.table(header, rows))]
}

function alertsOf({ figures }: Evaluation): string[] {
  const { inputs, refused = 0, unsound, overcounted, outOfRange } = figures
  const alerts: string[] = []
  if (refused > 0) {
    alerts.push(
      `A client would refuse ${count(refused)} of the ${count(inputs + refused)} inputs, for a value outside the ` +
        `model's input range or categories. Every other figure leaves them out, and is about the other ${count(inputs)}.`,
    )
  }
  if (unsound > 0) alerts.push(`Certificates that exact arithmetic would not give: ${count(unsound)}.`)
  if (overcounted > 0)
    alerts.push(
      `Certificates that claim more votes than exact arithmetic counts, and so too large a maxRadius: ${count(overcounted)}.`,
    )
  if (outOfRange > 0) {
    alerts.push(
      `Inputs that got an error because an output or an inner value left the planned range: ${count(outOfRange)}. ` +
        'Compile again with calibration data that includes inputs like them.',
    )
  }
  return alerts
}

function certificateSections(
  page: Page,
  model: ReportedModel,
  settings: CertificateSettings,
  details: Details,
): PageNode[] {
  const { samples, tau, alpha } = settings
  const legend = OUTCOMES.map(({ title, colour }) =>
    page.element('span', [page.element('span', ['■ '], { style: `color: ${colour}` }), title]),
  )
  const rows = details.classes.map((tally, index) => [
    model.labels[index],
    count(tally.inputs),
    ...OUTCOMES.map(({ key }) => (tally.inputs > 0 ? percent(tally[key] / tally.inputs) : '–')),
  ])
  return [
    page.section(
      'Certified accuracy against radius',
      'The share of inputs that get their true class, with a certificate that it holds for any change within this radius. ' +
        `${describeRadius(settings, model.input)} Radii are rounded down.`,
      accuracyChart(page, details, settings),
      page.table(['Radius', 'Certified accuracy'], radiusRows(details, settings)),
    ),
    page.section(
      'Votes',
      `How many of an input's ${count(samples)} noisy copies voted for its leading class, in exact arithmetic. ` +
        `An input with too few votes abstains. The number needed follows from --tau ${tau} and --alpha ${alpha}.`,
      votesChart(page, details, settings),
    ),
    page.section(
      'Abstentions by class',
      'What became of the inputs of each true class.',
      classesChart(page, details, model.labels),
      page.table(['Class', 'Inputs', ...legend], rows),
    ),
  ]
}

/** The radius of every certificate, round radii beyond it, and the largest that the samples can show. */
function radiusRows({ accuracyByRadius }: Details, { radius: least }: CertificateSettings): string[][] {
  const largest = accuracyByRadius[accuracyByRadius.length - 1].radius
  const roughStep = (largest - least) / RADIUS_STEPS
  const decade = 10 ** Math.floor(Math.log10(roughStep))
  const step = decade * ([1, 2, 5].find((factor) => factor * decade >= roughStep) ?? 10)
  const round = Array.from({ length: RADIUS_STEPS }, (_, index) =>
    Number((step * (Math.floor(least / step) + 1 + index)).toPrecision(12)),
  )
  const radii = new Set([least, ...round.filter((radius) => radius < largest), largest])
  return Array.from(radii, (radius) => [
    formatRadius(radius),
    percent(accuracyByRadius.find((point) => point.radius >= radius)?.accuracy ?? 0),
  ])
}

function describeRadius({ noise, radius }: CertificateSettings, input: InputDescription): string {
  if (noise.guarantee === 'l2')
    return `The radius is an ℓ₂ distance, under Gaussian noise of σ = ${noise.sigma}.`
  if (noise.guarantee === 'l1')
    return `The radius is an ℓ₁ distance, under uniform noise on ±${noise.halfWidth}.`
  return (
    "The radius is a distance between individuals, in units of each feature's σ. " +
    `At ${formatRadius(radius)}, every certificate says: “${similarityOf(input, noise.sigma, radius).similar}”`
  )
}

function rangeSection(page: Page, details: Details): PageNode {
  const { largestSpread, plannedRange } = details
  return page.section(
    'Logits against the planned range',
    'The encrypted comparison is right only while differences between logits stay in the range that was planned. ' +
      `The largest here, noise included, is ${Number(largestSpread.toPrecision(3))}, or ` +
      `${Math.round((100 * largestSpread) / plannedRange)}% of it. The last bar also holds everything beyond it.`,
    rangeChart(page, details),
  )
}
