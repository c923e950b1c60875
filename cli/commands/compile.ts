import { Command, Option } from 'commander'
import { messageOf, VeilError } from '../../common/errors.js'
import type { CertificateSettings, InputDescription, PlanName } from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { classCount } from '../../engine/graph/network.js'
import type { ImportedModel } from '../../toolkit/onnx/import.js'
import { addFileFlags } from '../file-flags.js'
import type { ReadOptions } from '../files/sample.js'
import { listed } from '../files/table/names.js'
import { parseCount, parseNames, parseNumber, parseRange } from '../flag-values.js'
import { type NoiseFlags, noiseOf, parseSigma } from '../noise-flags.js'
import { parsePlans } from '../plan-flags.js'
import { progressBar } from '../progress.js'
import { note, print } from '../terminal.js'

interface CompileFlags extends NoiseFlags, ReadOptions {
  readonly name: string
  readonly calibration: string
  readonly out: string
  readonly tau: number
  readonly samples: number
  readonly preselectSamples: number
  readonly alpha: number
  readonly reveal: 'verdict' | 'scores'
  readonly argmax: CertificateSettings['argmax']
  readonly labels?: string[]
  readonly features?: string[]
  readonly inputRange?: [number, number]
  readonly plans?: PlanName[]
  readonly fidelity?: number
  readonly json?: boolean
  readonly printPasses?: boolean
}

export function compileCommand(): Command {
  const command = new Command('compile')
    .description('turn an ONNX network into a model that a server runs under encryption')
    .argument('<model.onnx>', 'the network, as PyTorch, Keras or tf2onnx exported it')
    .requiredOption('--name <name>', 'the name that clients ask for')
    .requiredOption(
      '--calibration <data>',
      'inputs like those it will serve: IDX, CIFAR, a table, an array or a folder',
    )
    .requiredOption('--out <models-dir>', 'the model is written to a subfolder of this, by its name')
    .option(
      '--sigma <sigma>',
      'Gaussian noise: one σ for ℓ₂, or FEATURE=σ,… for individual fairness',
      parseSigma,
    )
    .addOption(
      new Option('--uniform <half-width>', 'uniform noise, for ℓ₁').argParser(parseNumber).conflicts('sigma'),
    )
    .option(
      '--tau <share>',
      'the share of votes to be shown; higher certifies a larger radius',
      parseNumber,
      0.76,
    )
    .option('--samples <count>', 'noisy copies that vote', parseCount, 128)
    .option('--preselect-samples <count>', 'noisy copies that pick the class to test', parseCount, 32)
    .option('--alpha <probability>', 'the chance that a certificate is wrong', parseNumber, 0.001)
    .addOption(
      new Option('--reveal <what>', 'a certified verdict, or the logits with no certificate')
        .choices(['verdict', 'scores'])
        .default('verdict'),
    )
    .addOption(
      new Option('--argmax <method>', "how logits are compared; cheon is the Phoenix paper's")
        .choices(['minimax', 'cheon'])
        .default('minimax'),
    )
    .option('--labels <a,b,c>', 'class names, in the order of the logits', parseNames)
    .option('--features <a,b,c>', "column names, in the order of the network's input", parseNames)
    .option(
      '--input-range <min,max>',
      'the values that an input may take; pixels are scaled to it',
      parseRange,
    )
    .option(
      '--plans <names>',
      'which of light, one-round and classic to write (default: all that fit)',
      parsePlans,
    )
    .option(
      '--fidelity <share>',
      "of inputs that must keep the original's class when activations become polynomials (default: 0.999)",
      parseNumber,
    )
    .option('--json', 'print the plans as one JSON object')
    .option('--print-passes', 'print the graph after each pass, and the programs, to standard error')
  return addFileFlags(command).action(runCompile)
}

async function runCompile(path: string, flags: CompileFlags): Promise<void> {
  const { importOnnx } = await import('../../toolkit/onnx/import.js')
  const { checkAgainstRuntime } = await import('../../toolkit/onnx/check.js')
  const { openCalibration } = await import('../files/calibration.js')
  const { compile } = await import('../../toolkit/compile.js')
  const { saveModel } = await import('../../toolkit/save.js')
  const { describePlans, summaryFigures } = await import('../../toolkit/summary.js')
  const { describePasses } = await import('../../toolkit/passes.js')

  const { name, inputRange, plans, fidelity, tau, alpha, samples, preselectSamples, argmax } = flags
  const reading = progressBar('Importing')
  const imported = await importOnnx(path, reading.update).finally(reading.stop)
  const { network, inputShape, link } = imported
  const calibration = await openCalibration(flags.calibration, inputShape, flags)
  const { features, classNames } = calibration
  const labels = flags.labels ?? (classNames.length === classCount(network) ? classNames : undefined)
  const certificate =
    flags.reveal === 'verdict'
      ? { noise: noiseOf(flags, features), tau, alpha, samples, preselectSamples, argmax }
      : undefined
  await checkAgainstRuntime(imported, calibration.head)

  const bar = progressBar('Compiling')
  const { model, summary } = await compile({
    network,
    inputShape,
    link,
    name,
    calibration: calibration.samples,
    labels,
    features,
    inputRange,
    certificate,
    plans,
    fidelity,
    onProgress(stage, done, total) {
      bar.relabel(stage)
      bar.update(done, total)
    },
  }).finally(bar.stop)
  const directory = await saveModel(model, flags.out).catch((cause) => {
    if (cause instanceof VeilError) throw cause
    throw new VeilError('INVALID_ARGUMENT', `Cannot write to ${flags.out}: ${messageOf(cause)}`, { cause })
  })
  if (flags.printPasses) for (const line of describePasses(summary).split('\n')) note(line)
  if (flags.json) print(JSON.stringify({ ...summaryFigures(summary), directory }))
  else for (const line of [...describePlans(summary).split('\n'), '', `Wrote ${directory}`]) print(line)
  if (labels && !flags.labels)
    note(`Note: the classes are taken from the folders, in this order: ${listed(labels)}.`)
  for (const remark of remarksOn(flags, imported, model.description.input)) note(`Note: ${remark}`)
}

function* remarksOn(
  flags: CompileFlags,
  imported: ImportedModel,
  { shape, min, max }: InputDescription,
): Generator<string> {
  if (imported.link) {
    const rest =
      flags.reveal === 'scores'
        ? '`scores` are from before it, and the client adds `probabilities`'
        : 'it does not change the class'
    yield `the network's last ${imported.link} is left out: ${rest}.`
  }
  if (imported.channelsLast)
    yield `the network takes channels last. Give it images as any other: ${shape.join(' × ')}.`
  if (flags.reveal === 'scores' && (flags.sigma ?? flags.uniform) !== undefined)
    yield '--reveal scores adds no noise and gives no certificate, so the noise was ignored.'
  if (!isFlat(shape) && !flags.inputRange && (min[0] !== 0 || max[0] !== 1)) {
    yield `the input range, ${min[0]} to ${max[0]}, is the data's with a margin, and image files are scaled to it. ` +
      'If the model takes images, give the values of black and white with --input-range.'
  }
}
