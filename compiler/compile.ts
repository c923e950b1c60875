import { dequal } from 'dequal'
import { VeilError } from '../common/errors.js'
import { columnOf, encodedWidth, hasCategories } from '../common/models/columns.js'
import { assertUsable } from '../common/models/consistency.js'
import {
  type CertificateSettings,
  type Column,
  type EncoderRef,
  featureCount,
  type InputDescription,
  MAX_CLASSES,
  MODEL_NAME,
  type PlanName,
  parseDescription,
} from '../common/models/description.js'
import { outputCount } from '../common/models/ending.js'
import { loopsOf } from '../engine/evaluators/select.js'
import { programsOf } from '../engine/model/model.js'
import { validateProgram } from '../engine/program/validate.js'
import { ANOMALY_SPANS, detectsAnomalies } from './calibrate/anomalies.js'
import { calibrate } from './calibrate/calibration.js'
import { type RangeOptions, stepOf, withRanges } from './calibrate/input-range.js'
import { Observer } from './calibrate/observer.js'
import { type Finding, type OutputOptions, withOutputSettled } from './calibrate/output.js'
import { performanceOf } from './calibrate/performance.js'
import { Runner } from './calibrate/runner.js'
import { type Survey, survey } from './calibrate/survey.js'
import { readingOf } from './fit/fidelity.js'
import type { Goal } from './fit/fitter.js'
import { assertAboveNoise } from './fit/floor.js'
import { compileActivations, DEFAULT_FIDELITY } from './fit/index.js'
import { compileTransformer, inputOfTransformer, sketchOfTransformer } from './fit/transformer/index.js'
import { inputWidth } from './graph/network.js'
import { tokensOf } from './graph/tokens.js'
import type { ImportedModel } from './import/import.js'
import { withSmoothedBins } from './import/pipeline/smoothed-bins.js'
import { withoutIgnored } from './passes/ignore.js'
import { MAX_ARGMAX_CLASSES } from './plan/argmax.js'
import { firstFeasible, planModel } from './plan/index.js'
import { SCORE_ERROR_SAFETY } from './plan/plan.js'
import { PROFILES, type Profile } from './plan/profiles.js'
import { isLarge, sketchOf } from './plan/spec.js'
import { type CertificateRequest, demand, settleCertificate } from './settings.js'
import type { CompiledModel } from './store/model.js'
import type { PlanSummary } from './summary/summary.js'
import { warningsOn } from './summary/warnings.js'

export interface CompileOptions extends OutputOptions, RangeOptions, Pick<ImportedModel, 'inFrames'> {
  readonly inputShape: readonly number[]
  /** For a table whose columns are not all plain numbers. The network takes its rows encoded. */
  readonly columns?: readonly Column[]
  /** The encoder that made the calibration data, and that will make the clients' inputs. */
  readonly encoder?: EncoderRef
  readonly name: string
  /** The names of the classes or tags. Empty for a regression. */
  readonly labels?: readonly string[]
  readonly features?: readonly string[]
  /** Absent for a model that reveals its scores or values. */
  readonly certificate?: CertificateRequest
  /** With no certificate: whether the server reveals only the top class. */
  readonly revealsClass?: boolean
  /** The plans to write. By default, all that fit. */
  readonly plans?: readonly PlanName[]
  /** Whether plans also take many inputs in one call, where that pays. */
  readonly bulk?: boolean
  /** The share of inputs on which polynomials must keep the original's class. */
  readonly fidelity?: number
  readonly onProgress?: (stage: string, done?: number, total?: number) => void
}

type Features = Pick<InputDescription, 'shape' | 'features' | 'columns' | 'encoder'>

interface Compilation {
  readonly model: CompiledModel
  readonly summary: PlanSummary
}

/** The options with their defaults, checked. */
interface Settings {
  readonly labels: readonly string[]
  readonly features: Features
  readonly fidelity: number
  readonly certificate?: CertificateSettings
  readonly profiles: readonly Profile[]
}

/** What the survey of the calibration data found, with the input ranges to plan for. */
interface Surveyed {
  readonly first: Observer
  readonly seen: Survey
  readonly described: InputDescription
  /** Whether the network is an anomaly detector, and how many of the data's spans its ranges were widened by. */
  readonly detects: boolean
  readonly spans?: number
}

export async function compile(given: CompileOptions): Promise<Compilation> {
  const options =
    given.certificate && !given.certificate.drawnByClient
      ? withSmoothedBins(given, given.certificate.noise)
      : given
  const settings = settingsOf(options)
  options.onProgress?.('Checking its cost')
  const network = firstFeasible(
    [() => options.network, ...(options.inFrames ? [options.inFrames] : [])],
    (form) => sketchOf(tokensOf(form) ? sketchOfTransformer(form) : form, settings.certificate),
    settings.profiles,
  )
  const settled = await withOutputSettled(
    { ...options, network },
    {
      input: settings.features,
      isRegression: settings.labels.length === 0,
      certifies: settings.certificate !== undefined || options.revealsClass === true,
    },
  )
  const runner = await Runner.open(settled.network)
  return compileForData(settled, settings, runner)
}

function settingsOf(options: CompileOptions): Settings {
  const { plans, fidelity = DEFAULT_FIDELITY } = options
  const labels = options.labels ?? numberedLabels(options)
  const features = featuresOf(options)
  checkOptions({ ...options, labels, fidelity }, features)
  const certificate =
    options.certificate &&
    settleCertificate(options.certificate, featureCount(features.shape), features.columns, features.features)
  const profiles = Object.values(PROFILES).filter(({ name }) => plans?.includes(name) ?? true)
  return { labels, features, fidelity, certificate, profiles }
}

/**
 * Surveys the data, then calibrates and plans. An anomaly detector is given the widest input range in which it answers
 * every row.
 */
async function compileForData(
  options: CompileOptions & Finding,
  settings: Settings,
  runner: Runner,
): Promise<Compilation> {
  const { features, labels } = settings
  const first = new Observer(options.network, runner)
  // A transformer is calibrated in one pass of its own.
  const isTransformer = tokensOf(options.network) !== undefined
  const seen = await survey(isTransformer ? undefined : first, features, options.calibration, (done) =>
    options.onProgress?.('Reading', done),
  )
  if (isTransformer)
    return calibrateAndPlan(options, settings, {
      first,
      seen,
      described: inputOfTransformer(seen, features),
      detects: false,
    })
  const described = withRanges(seen, features, options)
  const detects = labels.length === 0 && detectsAnomalies(first, seen, described)
  for (const spans of detects ? ANOMALY_SPANS : []) {
    const wider = withRanges(seen, features, options, spans)
    if (dequal(wider, described)) break
    try {
      return await calibrateAndPlan(options, settings, { first, seen, described: wider, detects, spans })
    } catch (error) {
      if (!(error instanceof VeilError && error.code === 'INVALID_ARGUMENT')) throw error
    }
  }
  return calibrateAndPlan(options, settings, { first, seen, described, detects })
}

async function calibrateAndPlan(
  options: CompileOptions & Finding,
  settings: Settings,
  { first, seen, described, detects, spans }: Surveyed,
): Promise<Compilation> {
  const { runner } = first
  const { name, ending, link, multiLabel, revealsClass, onProgress } = options
  const { labels, fidelity, certificate, profiles } = settings
  const isRegression = labels.length === 0
  const input = forFairness(described, seen, options.certificate)
  const ignores = input.columns?.some(({ isIgnored }) => isIgnored)
  const bounded = options.within?.(described) ?? options.network
  const original = ignores ? withoutIgnored(bounded, described, input, seen.sample) : bounded
  const observer = original === options.network && !spans ? first : new Observer(original, runner)
  if (observer !== first) await survey(observer, input, [...seen.sample, ...seen.extremes])
  const onCalibrating = (...counts: number[]): void => onProgress?.('Calibrating', ...counts)
  const observed = tokensOf(original)
    ? undefined
    : calibrate(observer, seen, input, certificate, { detects, onProgress: onCalibrating })
  onProgress?.('Choosing degrees')
  const goal: Goal = {
    fidelity,
    answer: isRegression ? 'values' : multiLabel ? 'tags' : 'class',
    reading: readingOf(options, isRegression),
    certifies: certificate !== undefined,
    mayRefresh: !options.plans?.includes('one-round'),
  }
  const { network, observations, approximation } = observed
    ? compileActivations(original, runner, observed, goal)
    : compileTransformer(original, runner, seen, goal, onCalibrating)
  const { calibration } = observations
  demand(
    !spans || calibration.corner !== undefined,
    'Its polynomials do not reach the corners of so wide a range.',
  )

  const about = {
    name,
    createdAt: new Date().toISOString(),
    labels: [...labels],
    input,
    ...(ending && { ending }),
    ...(link && { link }),
    ...(multiLabel && { multiLabel }),
    ...(revealsClass && { revealsClass }),
  }
  const loops = isLarge({ network }) ? await loopsOf('native').catch(() => undefined) : undefined
  const spec = { original, network, calibration, certificate, about, runner, loops }
  const planning = planModel(spec, profiles, {
    bulk: options.bulk,
    onPlan: (plan) => onProgress?.(`Planning ${plan}`),
  })
  // Check everything as a server will, so that no model is written that cannot be loaded.
  for (const { description, program } of programsOf(planning.model.plans)) {
    parseDescription(description)
    validateProgram(program, description)
  }
  for (const { description } of planning.model.plans) assertUsable(description, 'INTERNAL')

  const { noise } = options.certificate ?? {}
  const asked = noise?.guarantee === 'fairness' ? noise.sigma : []
  const summary = {
    ...planning,
    ...observations,
    approximation,
    anomalySpans: detects ? (spans ?? 0) : undefined,
    isCutAtHalf: options.isCutAtHalf,
    performance: performanceOf(first, described, seen.sample, about),
    performanceIgnoring: ignores ? performanceOf(observer, input, seen.sample, about) : undefined,
    stepless: [...asked.keys()].filter(
      (feature) => asked[feature] > 0 && hasCategories(columnOf(input, feature)),
    ),
  }
  const warnings = warningsOn(summary, seen)
  if (!certificate && !revealsClass)
    assertAboveNoise(planning.planned[0].resolution / SCORE_ERROR_SAFETY, observations, goal)
  return { model: planning.model, summary: { ...summary, warnings } }
}

export function numberedLabels({ network, ending }: Pick<OutputOptions, 'network' | 'ending'>): string[] {
  // A single output means two classes.
  return Array.from({ length: Math.max(2, outputCount(ending, network.width)) }, (_, index) => String(index))
}

function featuresOf({ inputShape, features, columns, encoder }: CompileOptions): Features {
  return {
    shape: [...inputShape],
    ...(features && { features: [...features] }),
    ...(columns && { columns: [...columns] }),
    ...(encoder && { encoder }),
  }
}

function checkOptions(
  {
    name,
    network,
    ending,
    labels,
    fidelity,
    certificate,
    revealsClass,
    inputRange,
  }: CompileOptions & Required<Pick<CompileOptions, 'labels' | 'fidelity'>>,
  input: Features,
): void {
  const { shape, features } = input
  const [inputs, classes] = [featureCount(shape), numberedLabels({ network, ending }).length]
  demand(
    MODEL_NAME.test(name),
    `The name ${JSON.stringify(name)} must be at most 64 lower-case letters, digits, dots, dashes and underscores.`,
  )
  demand(
    labels.length === classes || (labels.length === 0 && !certificate),
    `There are ${labels.length} labels, and the network has ${classes} classes.`,
  )
  demand(
    encodedWidth(input) === inputWidth(network),
    `The shape ${shape.join(' × ')} does not hold ${inputWidth(network)} values.`,
  )
  demand(
    !features || features.length === inputs,
    `There are ${features?.length} feature names, and the network takes ${inputs}.`,
  )
  demand(
    labels.length === 0 || network.width <= MAX_CLASSES,
    `The network has ${network.width} classes, and the limit is ${MAX_CLASSES}.`,
  )
  demand(
    !revealsClass || classes <= MAX_ARGMAX_CLASSES,
    `The network has ${classes} classes, and --reveal class takes at most ${MAX_ARGMAX_CLASSES}. Use --reveal scores.`,
  )
  demand(
    !(inputRange && tokensOf(network)),
    "A transformer's embeddings take their range from calibration. Leave out --input-range.",
  )
  demand(fidelity > 0 && fidelity <= 1, `The fidelity must be above 0 and at most 1, and is ${fidelity}.`)
}

/** For a fairness certificate, adds each column's step to the input's description, and marks the columns to ignore. */
function forFairness(
  described: InputDescription,
  seen: Survey,
  request: CertificateRequest | undefined,
): InputDescription {
  if (request?.noise.guarantee !== 'fairness') return described
  const { any = [] } = request
  const columns = Array.from({ length: featureCount(described.shape) }, (_, feature) => {
    const column = columnOf(described, feature)
    return { ...column, isIgnored: column.isIgnored || any.includes(feature), step: stepOf(seen, feature) }
  })
  return { ...described, columns }
}
