// The protocol's operations, whichever port they came to.

import { readFileSync } from 'node:fs'
import type { Preparation } from '../common/encoder/file.js'
import { VeilError } from '../common/errors.js'
import type { ModelDescription } from '../common/models/description.js'
import { packagePath } from '../common/paths.js'
import type { VeilClient } from '../sdk/index.js'
import type { ProxyCall } from './calls.js'
import { declaredInputs, type ReadImage, rowsOf } from './inputs.js'
import { type ModelRef, type ModelSettings, OpenModels } from './models.js'
import { chosenOutputs, declaredOutputs, tensorOf } from './outputs.js'
import { failedRow, runRows } from './run.js'
import { type InputTensor, MAX_ROWS, type OutputTensor, type TensorHeader } from './tensors.js'

/** The timeout of a readiness probe. Without one, the SDK would wait for a server to come back. */
const PROBE_MS = 2000

const CONFIG_TYPES = {
  BOOL: 'TYPE_BOOL',
  BYTES: 'TYPE_STRING',
  INT64: 'TYPE_INT64',
  FP32: 'TYPE_FP32',
  FP64: 'TYPE_FP64',
} as const

const NEW_VERSION = failedRow({
  code: 'ABORTED',
  message: 'Another version of the model took over during the request. Send this row again.',
})

export const SERVER_METADATA = {
  name: 'veil-proxy',
  version: JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).version as string,
  extensions: ['binary_tensor_data', 'model_configuration'],
}

export interface InferRequest extends ModelRef {
  readonly inputs: readonly InputTensor[]
  /** The outputs to return. An empty list means all. */
  readonly outputs: readonly string[]
}

const platformOf = ({ scheme }: ModelDescription): string => `veil_${scheme}`

export class InferenceService {
  private readonly models: OpenModels

  constructor(
    private readonly client: VeilClient,
    settings: ModelSettings,
    private readonly readImage: ReadImage,
  ) {
    this.models = new OpenModels(client, settings)
  }

  /** Throws the reason if the server does not answer. */
  async assertReady(): Promise<void> {
    await probe((signal) => this.client.models({ signal }))
  }

  /** Throws the reason if a request would fail now. The first call makes the model's keys. */
  async assertModelReady(ref: ModelRef, call: ProxyCall): Promise<void> {
    call.facts.model = (await probe((signal) => this.models.describe(ref, signal))).name
    await this.models.open(ref, call.signal)
  }

  async metadata(ref: ModelRef, { signal }: ProxyCall) {
    const description = await this.models.describe(ref, signal)
    const served = await this.client.models({ signal })
    return {
      name: description.name,
      versions: served.filter(({ name }) => name === ref.name).map(({ version }) => version),
      platform: platformOf(description),
      inputs: declaredInputs(description, this.rawOf(description)),
      outputs: declaredOutputs(description),
    }
  }

  /** Triton's form of the metadata, with the names of the classes and of `input`'s columns as JSON. */
  async config(ref: ModelRef, { signal }: ProxyCall) {
    const description = await this.models.describe(ref, signal)
    const { name, labels, input } = description
    const perRow = ({ name, datatype, shape }: TensorHeader<keyof typeof CONFIG_TYPES>) => ({
      name,
      dataType: CONFIG_TYPES[datatype],
      dims: shape.slice(1),
    })
    return {
      name,
      platform: platformOf(description),
      maxBatchSize: MAX_ROWS,
      input: declaredInputs(description, this.rawOf(description)).map(perRow),
      output: declaredOutputs(description).map(perRow),
      parameters: {
        labels: { stringValue: JSON.stringify(labels) },
        features: { stringValue: JSON.stringify(input.features ?? []) },
      },
    }
  }

  async infer(request: InferRequest, call: ProxyCall): Promise<{ version: string; outputs: OutputTensor[] }> {
    const model = await this.models.open(request, call.signal)
    const before = model.describe()
    call.facts.model = before.name
    const rows = rowsOf(request.inputs, before, this.rawOf(before), this.readImage)
    call.facts.rows = rows.count
    // Refuses unknown outputs before anything is sent.
    chosenOutputs(before, request.outputs, rows.count)

    const results = await runRows(model, rows, call.signal)
    // A response names one version, whose labels and widths hold for all of its rows.
    const description = results.some(({ version }) => version === before.version) ? before : model.describe()
    const { version } = description
    call.facts.version = version
    const kept = results.map((result) => ((result.version ?? version) === version ? result : NEW_VERSION))
    const outputs = chosenOutputs(description, request.outputs, rows.count)
    return { version, outputs: outputs.map((output) => tensorOf(output, kept)) }
  }

  /** What the model's encoder takes, if it has one. */
  private rawOf(description: ModelDescription): Preparation | undefined {
    return this.models.encoderOf(description)?.terms.input
  }
}

async function probe<Answer>(ask: (signal: AbortSignal) => Promise<Answer>): Promise<Answer> {
  const signal = AbortSignal.timeout(PROBE_MS)
  return ask(signal).catch((cause) => {
    throw signal.aborted ? new VeilError('UNAVAILABLE', 'The Veil server does not answer.', { cause }) : cause
  })
}
