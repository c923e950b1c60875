import { once } from 'node:events'
import { createServer } from 'node:net'
import { basename } from 'node:path'
import { Command } from 'commander'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { refusal, VeilError } from '../../common/errors.js'
import type { Row } from '../../common/models/columns.js'
import type { InputDescription } from '../../common/models/description.js'
import { packagePath } from '../../common/paths.js'
import type { CspsModel, PhoenixModel, PhoenixOptions, VeilClient } from '../../sdk/index.js'
import { describeAnswer, describeCost } from '../answers.js'
import { keyDirOption, withClient, withProgress } from '../client.js'
import { exampleRecipe, provideEncoder, TEXT_MODEL } from '../example-encoder.js'
import {
  CSPS_MODELS,
  dataDirOption,
  openExampleCsps,
  PHOENIX_MODEL,
  spawnExampleServer,
} from '../example-models.js'
import { assertPathsExist } from '../files/paths.js'
import { collect } from '../flag-values.js'
import { printBeside } from '../picture.js'
import { type PlanFlags, planOption } from '../plan-flags.js'
import { formatBytes, print, printTable } from '../terminal.js'

/** Keys belong to one server address, so the demo prefers a fixed port, on which its next run finds them again. */
const USUAL_PORT = 8346

interface DemoFlags extends PlanFlags {
  text?: string[]
  keyDir?: string
  dataDir: string
  acceptLeak?: boolean
}

export function demoCommand(): Command {
  return new Command('demo')
    .description('start a server, and have it classify digits or a message that it cannot see')
    .argument('[image...]', 'your own digits, instead of the examples')
    .option('--text <message>', 'a message to a bank, instead of digits; it may be given again', collect)
    .addOption(planOption())
    .option('--accept-leak', "also run CSPS's unit binding, from which the server can read most digits")
    .addOption(keyDirOption())
    .addOption(dataDirOption())
    .action(demo)
}

async function demo(images: string[], flags: DemoFlags): Promise<void> {
  const { text, keyDir, dataDir, plan, acceptLeak } = flags
  if (text && (images.length > 0 || acceptLeak))
    throw refusal('--text takes the place of digits. Give images and --accept-leak to another run.')
  const paths = images.length > 0 ? images : [packagePath('examples', 'digits')]
  await assertPathsExist(paths)
  const encoder = text && (await provideEncoder(exampleRecipe()))
  const server = await spawnExampleServer(dataDir, (await isFree(USUAL_PORT)) ? USUAL_PORT : 0)
  try {
    print(`A server is running at ${server.address}, as process ${server.pid}.`)
    await withClient({ server: server.address, keyDir }, async (client) => {
      if (text) return showIntents(client, text, { plan, encoder })
      await showPhoenix(client, paths, { plan })
      await showCsps(await openExampleCsps(client, CSPS_MODELS.phase), paths)
      if (acceptLeak) await showCsps(await openExampleCsps(client, CSPS_MODELS.unit, acceptLeak), paths)
      print()
      print('For text, try: npx veil demo --text "Why was I charged twice?"')
    })
  } finally {
    await server.stop()
  }
}

function isFree(port: number): Promise<boolean> {
  const probe = createServer().listen(port, '127.0.0.1')
  return once(probe, 'listening').then(
    () => once(probe.close(), 'close').then(() => true),
    () => false,
  )
}

async function readDigits(paths: string[], input: InputDescription): Promise<{ name: string; input: Row }[]> {
  const { readInputs } = await import('../files/inputs.js')
  const digits = []
  for await (const entry of readInputs(paths, input)) {
    if ('error' in entry) throw new VeilError(entry.error.code, `${entry.name}: ${entry.error.message}`)
    digits.push(entry)
  }
  return digits
}

async function openPhoenix(client: VeilClient, name: string, options: PhoenixOptions): Promise<PhoenixModel> {
  const model = await withProgress((watch) => client.phoenix(name, { ...watch, ...options }))
  const { encryption } = model.description
  const keyBytes = formatBytes(keySetBytes(encryption, encryption.keys))
  print(`It has ${keyBytes} of this client's public keys, which let it compute but not decrypt.`)
  return model
}

async function showIntents(client: VeilClient, texts: string[], options: PhoenixOptions): Promise<void> {
  const model = await openPhoenix(client, TEXT_MODEL, options)
  const { input, labels } = model.description
  print(`This client turns each message into ${input.shape} numbers with MiniLM, and sends them encrypted.`)
  print(`The server's model scores ${labels.length} intents, and only this client can decrypt the scores.`)
  for (const text of texts) {
    const started = performance.now()
    const answer = await withProgress((watch) => model.predict(text, watch))
    const seconds = (performance.now() - started) / 1000
    print()
    print(text)
    print(`  ${describeAnswer(answer)}${answer.truncated ? ', from the start of this long message' : ''}`)
    print(`  ${describeCost({ ...answer, seconds })}`)
  }
}

async function showPhoenix(client: VeilClient, paths: string[], { plan }: PlanFlags): Promise<void> {
  const digits = await readDigits(paths, (await client.describe(PHOENIX_MODEL)).input)
  const model = await openPhoenix(client, PHOENIX_MODEL, { plan })
  const { input, certificate, refreshes } = model.description
  print(
    'Each digit is sent encrypted. The server has noisy copies of it vote, and only this client can decrypt the result.',
  )
  if (refreshes.length > 0)
    print(
      `On the way, this client re-encrypts ${refreshes.flat().length} masked intermediate results, so that the server can go on.`,
    )

  for (const digit of digits) {
    const verdict = await withProgress((watch) => model.certify(digit.input, watch))
    print()
    printBeside(digit.input, input, [basename(digit.name), describeAnswer(verdict), describeCost(verdict)])
  }
  print()
  print('Certified means that, for every image within that distance, most noisy copies get the same class.')
  print(`A certificate is wrong with probability at most ${certificate?.alpha}.`)
  print('The first digit is slower, because the server loads the keys and the model for it.')
}

async function showCsps(model: CspsModel, paths: string[]): Promise<void> {
  const { name, binding, input } = model.description
  const digits = await readDigits(paths, input)
  print()
  print(
    `${name} uses CSPS, a faster scheme that hides each digit with a one-time secret and gives no certificate.`,
  )
  print(
    binding === 'unit'
      ? 'Its unit binding is not encryption: the server sees Fourier magnitudes, from which it can read most digits.'
      : 'Under its phase binding, what the server sees does not depend on the digit.',
  )
  // A first prediction loads the networks, so it is left out of the costs that are shown.
  await model.predict(digits[0].input)
  const rows = []
  for (const digit of digits) {
    const prediction = await model.predict(digit.input)
    rows.push([`  ${basename(digit.name)}`, describeAnswer(prediction), describeCost(prediction)])
  }
  printTable(rows)
}
