import { join } from 'node:path'
import { Command, Option } from 'commander'
import { ENCODER_FILE } from '../../common/encoder/file.js'
import { messageOf, refusal, VeilError } from '../../common/errors.js'
import type {
  CertificateSettings,
  InputDescription,
  PixelRange,
  PlanName,
} from '../../common/models/description.js'
import { outputCount } from '../../common/models/ending.js'
import { isFlat } from '../../common/models/input.js'
import { imageShapeOf, pixelRangeOf } from '../../common/models/pixels.js'
import type { Datum } from '../../compiler/calibrate/survey.js'
import type { SplitModel } from '../../compiler/encoder/split.js'
import { activationsOf } from '../../compiler/graph/graph.js'
import type { Reveal } from '../../compiler/import/ending/meaning.js'
import type { ImportedModel } from '../../compiler/import/import.js'
import { TAGS_HAVE_NO_VERDICT } from '../../compiler/settings.js'
import { addEncoderFlags, type EncoderFlags, wantsEncoder } from '../encoder-flags.js'
import { byFeature, parseInputRange, parsePixelRange } from '../feature-flags.js'
import { addFileFlags } from '../file-flags.js'
import { assertPathsExist } from '../files/paths.js'
import type { ReadOptions } from '../files/sample.js'
import { listed } from '../files/table/names.js'
import { parseCount, parseNames, parseNumber } from '../flag-values.js'
import { type NoiseFlags, noiseOf, parseSigma } from '../noise-flags.js'
import { parsePlans } from '../plan-flags.js'
import { progressBar } from '../progress.js'
import { note, print } from '../terminal.js'

interface CompileFlags extends EncoderFlags, NoiseFlags, ReadOptions {
  readonly name: string
  readonly calibration: string
  readonly out: string
  readonly tau: number
  readonly samples: number
  readonly preselectSamples: number
  readonly alpha: number
  readonly reveal: Reveal | 'class'
  readonly modelOutput?: string
  readonly argmax: CertificateSettings['argmax']
  readonly labels?: string[]
  readonly features?: string[]
  readonly inputRange?: ReturnType<typeof parseInputRange>
  readonly pixelRange?: PixelRange
  readonly bulk: boolean
  readonly plans?: PlanName[]
  readonly fidelity?: number
  readonly replace?: boolean
  readonly json?: boolean
  readonly printPasses?: boolean
}

export function compileCommand(): Command {
  const command = new Command('compile')
    .description('turn an ONNX network into a model that a server runs under encryption')
    .argument('<model.onnx>', 'as PyTorch, Keras, tf2onnx, skl2onnx or onnxmltools exported it')
    .requiredOption('--name <name>', 'the name that clients ask for')
    .requiredOption(
      '--calibration <data>',
      'inputs like those it will serve, which set the ranges that it is planned for: a table, an array, a folder, IDX or CIFAR',
    )
    .requiredOption('--out <models-dir>', 'the model is written to a subfolder of this, by its name')
    .option(
      '--sigma <sigma>',
      'certify answers, by a vote under Gaussian noise: one σ for ℓ₂ robustness, or FEATURE=σ,… for individual fairness, where FEATURE=any ignores a feature',
      parseSigma,
    )
    .addOption(
      new Option('--uniform <half-width>', 'certify ℓ₁ robustness, by a vote under uniform noise')
        .argParser(parseNumber)
        .conflicts('sigma'),
    )
    .option(
      '--tau <share>',
      'the share of noisy copies that a certificate proves to agree; higher gives a larger radius and more abstentions',
      parseNumber,
      0.76,
    )
    .option(
      '--samples <count>',
      'noisy copies that vote; more give fewer abstentions, and take longer',
      parseCount,
      128,
    )
    .option(
      '--preselect-samples <count>',
      'further noisy copies, which pick the class to vote on',
      parseCount,
      32,
    )
    .option('--alpha <probability>', 'the chance that a certificate is wrong', parseNumber, 0.001)
    .addOption(
      new Option(
        '--reveal <what>',
        "what callers get: a class with its certificate, the class alone, scores or tags, or a regression's values",
      )
        .choices(['verdict', 'class', 'scores', 'values'])
        .default('verdict'),
    )
    .addOption(
      new Option(
        '--argmax <method>',
        "how the server finds the top logit; cheon is the Phoenix paper's way, and slower",
      )
        .choices(['minimax', 'cheon'])
        .default('minimax'),
    )
    .option('--model-output <name>', 'which output to compile, of a file with several')
    .option('--labels <a,b,c>', 'the names of the classes or tags, in the order of the logits', parseNames)
    .option('--features <a,b,c>', "column names, in the order of the network's input", parseNames)
    .option(
      '--input-range <min,max>',
      'the values that an input may take, or COLUMN=MIN:MAX,…',
      parseInputRange,
    )
    .option(
      '--pixel-range <black,white>',
      "the network's values for black and white, or BLACK:WHITE,… for each channel",
      parsePixelRange,
    )
    .option(
      '--plans <names>',
      'light has small keys and several round trips, and one-round has one (default: all that fit)',
      parsePlans,
    )
    .option(
      '--fidelity <share>',
      "the share of inputs that should keep the original's class when activations become polynomials (default: 0.999)",
      parseNumber,
    )
    .option('--no-bulk', 'do not plan for many inputs in one call, which makes compiling faster')
    .option('--replace', 'delete the version that the folder holds, instead of keeping it beside the new one')
    .option('--json', 'print the plans as one JSON object')
    .option('--print-passes', 'for debugging: print what each step of the compiler makes, to standard error')
  return addFileFlags(addEncoderFlags(command)).action(runCompile)
}

async function readModel(
  path: string,
  flags: CompileFlags,
): Promise<{ imported: ImportedModel; split?: SplitModel }> {
  const { importOnnx } = await import('../../compiler/import/import.js')
  const { splitModel } = await import('../../compiler/encoder/split.js')
  const bar = progressBar('Importing')
  const options = {
    // For `class`, as for a verdict, the server compares the logits, so the model may have no ending for the client.
    reveal: flags.reveal === 'class' ? 'verdict' : flags.reveal,
    output: flags.modelOutput,
    onProgress: bar.update,
  }
  try {
    if (!wantsEncoder(flags)) return { imported: await importOnnx(path, options) }
    const split = await splitModel(path, { ...flags, ...options, until: flags.publicUntil })
    return { imported: split.head, split }
  } finally {
    bar.stop()
  }
}

async function runCompile(path: string, given: CompileFlags, command: Command): Promise<void> {
  await assertPathsExist([path, given.calibration, given.encoder ?? [], given.tokenizer ?? []].flat())
  // A model with an encoder reveals scores by default, since a verdict needs noise, which is seldom wanted there.
  const isUnstated =
    command.getOptionValueSource('reveal') === 'default' && (given.sigma ?? given.uniform) === undefined
  const flags: CompileFlags = wantsEncoder(given) && isUnstated ? { ...given, reveal: 'scores' } : given
  const { Encoder } = await import('../../common/encoder/encoder.js')
  const { describeEncoder, encoderFigures } = await import('../../compiler/summary/encoder.js')
  const { checkAgainstRuntime } = await import('../../compiler/import/check.js')
  const { describeLeftOut, openCalibration } = await import('../files/calibration.js')
  const { calibrationCopying } = await import('../../compiler/calibrate/copies.js')
  const { labelOf, outputNamesOf } = await import('../files/labelled.js')
  const { compile, numberedLabels } = await import('../../compiler/compile.js')
  const { keptVersions, saveModel } = await import('../../compiler/store/save.js')
  const { summaryFigures } = await import('../../compiler/summary/summary.js')
  const { describePlans } = await import('../../compiler/summary/describe.js')
  const { describePasses } = await import('../../compiler/summary/passes.js')

  const { name, plans, bulk, fidelity, tau, alpha, samples, preselectSamples, argmax } = flags
  const { imported, split } = await readModel(path, flags)
  const encoder = split && (await Encoder.open(split.encoder.bytes))
  const { network, ending, multiLabel, inputShape, columns } = imported
  const reveal = revealOf(flags, imported)
  const { all, each } = flags.inputRange ?? {}
  const named = flags.labels ?? imported.labels
  const numbered = numberedLabels(imported)
  const terms = { multiLabel, outputs: outputCount(ending, network.width) }
  const outputNames = outputNamesOf({ ...terms, labels: reveal === 'values' ? [] : (named ?? numbered) })
  const hints = {
    ...flags,
    features: flags.features ?? imported.features,
    columns,
    inputRange: all,
    outputNames,
    encoder,
    copying: encoder && reveal === 'verdict' ? calibrationCopying(noiseOf(flags, {}).noise) : undefined,
    hasTrees: activationsOf(imported.network, 'step').length > 0,
  }
  const calibration = await openCalibration(flags.calibration, inputShape, hints)
  const { features, classNames } = calibration
  const folders =
    !named && reveal !== 'values' && classNames.length === numbered.length ? classNames : undefined
  const labels = reveal === 'values' ? [] : (named ?? folders ?? numbered)
  const certificate =
    reveal === 'verdict'
      ? {
          ...noiseOf(flags, { features, columns }),
          tau,
          alpha,
          samples,
          preselectSamples,
          argmax,
          ...(encoder && { drawnByClient: true as const }),
        }
      : undefined

  async function* labelled(): AsyncGenerator<Datum> {
    // This takes seconds, so it waits until the data is asked for. A network past a limit is refused before that.
    await checkAgainstRuntime(imported, calibration.head)
    for await (const sample of calibration.samples) {
      const label =
        (sample.label ?? sample.labelRow) === undefined ? undefined : labelOf(sample, { ...terms, labels })
      const { name, input, copies } = sample
      yield { name, input, copies, label: label instanceof VeilError ? undefined : label }
    }
    await encoder?.close()
  }
  const bar = progressBar('Compiling')
  const { model, summary } = await compile({
    ...imported,
    name,
    encoder: split?.encoder.ref,
    calibration: labelled(),
    labels,
    features,
    inputRange: each ? byFeature('--input-range', each, features) : all,
    pixels: calibration.pixels,
    certificate,
    revealsClass: reveal === 'class',
    plans,
    bulk,
    fidelity,
    onProgress(stage, done, total) {
      bar.relabel(stage)
      bar.update(done, total)
    },
  }).finally(bar.stop)
  const saving = { replace: flags.replace, encoder: split?.encoder.bytes }
  const directory = await saveModel(model, flags.out, saving).catch((cause) => {
    if (cause instanceof VeilError) throw cause
    throw new VeilError('INVALID_ARGUMENT', `Cannot write to ${flags.out}: ${messageOf(cause)}`, { cause })
  })
  if (flags.printPasses) for (const line of describePasses(imported.graph, summary).split('\n')) note(line)
  const lines = [
    ...describePlans(summary).split('\n'),
    '',
    ...(split ? [...describeEncoder(split), ''] : []),
    `Wrote ${directory}`,
    ...(split
      ? [`Ship ${join(directory, ENCODER_FILE)} with your app. The server does not hand it out.`]
      : []),
  ]
  if (flags.json)
    print(JSON.stringify({ ...summaryFigures(summary), encoder: split && encoderFigures(split), directory }))
  else for (const line of lines) print(line)
  if (reveal === 'scores' && flags !== given && !multiLabel)
    note('Note: the model reveals its scores. --reveal class would tell callers less of its weights.')
  const kept = await keptVersions(flags.out, name)
  if (kept.length > 0)
    note(
      `Note: earlier versions are still served from ${kept.join(', ')}. Delete each once no client asks for that version.`,
    )
  if (calibration.leftOut.count > 0) note(`Note: ${describeLeftOut(calibration.leftOut)}`)
  if (folders) note(`Note: the classes are taken from the folders, in this order: ${listed(labels)}.`)
  for (const remark of remarksOn({ ...flags, reveal }, imported, model.description.input))
    note(`Note: ${remark}`)
  for (const warning of summary.warnings) note(`Warning: ${warning}`)
}

/**
 * What the model reveals: the flag's choice, unless the file is a regression or gives tags. Throws if the two conflict.
 */
function revealOf(
  { reveal, sigma, uniform, labels }: CompileFlags,
  imported: ImportedModel,
): CompileFlags['reveal'] {
  const isRegression = reveal === 'values' || imported.labels?.length === 0
  if (imported.multiLabel && (sigma ?? uniform) !== undefined) throw refusal(TAGS_HAVE_NO_VERDICT)
  if (reveal === 'class' && (imported.multiLabel || isRegression)) {
    const [kind, instead] = isRegression ? ['is a regression', 'values'] : ['gives several tags', 'scores']
    throw refusal(`The model ${kind}, so it has no one class to reveal. Give --reveal ${instead}.`)
  }
  if (!isRegression) return imported.multiLabel ? 'scores' : reveal
  if (imported.labels?.length || imported.multiLabel)
    throw refusal('The model is a classifier, so it has no values to reveal. Give --reveal scores.')
  if (labels || (reveal === 'verdict' && (sigma ?? uniform) !== undefined))
    throw refusal('A regression has no classes, to name or to certify. Give --reveal values alone.')
  return 'values'
}

function* remarksOn(
  flags: CompileFlags,
  imported: ImportedModel,
  input: InputDescription,
): Generator<string> {
  const { shape } = input
  if (imported.link && imported.link !== 'identity') {
    const rest =
      flags.reveal === 'scores'
        ? 'the client applies it to `scores`, which gives `probabilities`'
        : 'it does not change the class'
    yield `the network's last ${imported.link === 'softmax' ? 'softmax' : 'sigmoid'} is left out of the server's work, since ${rest}.`
  }
  if (imported.channelsLast)
    yield `the network takes channels last. Give it images as any other: ${shape.join(' × ')}.`
  if (flags.reveal !== 'verdict' && (flags.sigma ?? flags.uniform) !== undefined)
    yield `--reveal ${flags.reveal} adds no noise and gives no certificate, so the noise was ignored.`
  if (!isFlat(shape) && imageShapeOf(input) && !pixelRangeOf(input)) {
    yield 'the data does not show which values are black and white, so clients will refuse image files and bytes. ' +
      'If the model takes images, give those values with --pixel-range.'
  }
}
