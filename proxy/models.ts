// The models that callers have asked for, each opened once and shared by their requests.

import type { IdentifiedEncoder } from '../common/encoder/file.js'
import { VeilError } from '../common/errors.js'
import { hasCode } from '../common/grpc/status.js'
import { MODEL_NAME, type ModelDescription, type PlanName } from '../common/models/description.js'
import { abortable } from '../common/waiting.js'
import type { FailedInput, Input, PhoenixAnswer, Prediction, VeilClient } from '../sdk/index.js'

const VERSION = /^[0-9a-f]{16}$/

export interface ModelRef {
  readonly name: string
  /** Empty or absent for the newest. */
  readonly version?: string
}

/** An encoder or a head, which stays on the trusted side. Without `model`, it serves any model that it fits. */
export interface ModelFile {
  readonly model?: string
  readonly path: string
}

export interface EncoderFile extends ModelFile, IdentifiedEncoder {
  /** What the SDK opens. */
  readonly source: string | Uint8Array
}

export interface ModelSettings {
  readonly encoders?: readonly EncoderFile[]
  readonly head?: readonly ModelFile[]
  readonly acceptLeak?: boolean
  readonly ensemble?: number
  readonly plan?: PlanName
}

export type Result = PhoenixAnswer | Prediction | FailedInput

export interface OpenModel {
  /** The description of the version in use. */
  describe(): ModelDescription
  /** One run of `predictStream`. Only a run's own rows share a ciphertext, and its bulk scores have their own secret. */
  run(inputs: AsyncIterable<Input>, signal: AbortSignal): AsyncIterable<Result>
}

export class OpenModels {
  private readonly opened = new Map<string, Promise<OpenModel>>()

  constructor(
    private readonly client: VeilClient,
    private readonly settings: ModelSettings,
  ) {}

  /** Asks the server for the model's current description. */
  async describe({ name, version }: ModelRef, signal?: AbortSignal): Promise<ModelDescription> {
    if (!MODEL_NAME.test(name) || (version && !VERSION.test(version)))
      throw new VeilError(
        'NOT_FOUND',
        'No such model is served. Names are in lower case, and versions have 16 hex digits.',
      )
    return this.client.describe(name, { version: version || undefined, plan: this.settings.plan, signal })
  }

  /** Throws if the model needs an encoder that the proxy was not given. */
  encoderOf({ name, version, input }: ModelDescription): EncoderFile | undefined {
    if (!input.encoder) return undefined
    const { digest } = input.encoder
    const found = filesFor(name, this.settings.encoders).find(({ ref }) => ref.digest === digest)
    if (found) return found
    throw missingFile(name, 'encoder', [
      `Version ${version} needs the encoder.veil whose SHA-256 is ${digest}.`,
    ])
  }

  /**
   * Opens a model, or joins an opening in progress. If this caller leaves, the keys are still made, since others may be
   * waiting.
   */
  open(ref: ModelRef, signal: AbortSignal): Promise<OpenModel> {
    const key = JSON.stringify([ref.name, ref.version || ''])
    let opening = this.opened.get(key)
    if (!opening) {
      opening = this.openAnew(ref)
      this.opened.set(key, opening)
      opening.catch(() => this.opened.delete(key))
    }
    return abortable(opening, signal)
  }

  private async openAnew(ref: ModelRef): Promise<OpenModel> {
    const description = await this.describe(ref)
    return description.scheme === 'csps'
      ? this.openCsps(ref)
      : this.openPhoenix(ref, this.encoderOf(description))
  }

  private async openPhoenix({ name, version }: ModelRef, file?: EncoderFile): Promise<OpenModel> {
    const options = { version, plan: this.settings.plan, encoder: file?.source }
    const model = await this.client.phoenix<PhoenixAnswer>(name, options)
    return {
      describe: () => model.description,
      run: (inputs, signal) => model.predictStream(inputs, { signal }),
    }
  }

  private openCsps({ name, version }: ModelRef): Promise<OpenModel> {
    const { head: heads, acceptLeak, ensemble } = this.settings
    return firstHeadThatFits(name, heads, async (head) => {
      const model = await this.client.csps(name, { head, acceptLeak })
      const { description } = model
      if (version && version !== description.version) {
        await model.close()
        throw new VeilError('INVALID_ARGUMENT', `${head} is for version ${description.version}.`)
      }
      return {
        describe: () => description,
        run: (inputs, signal) => model.predictStream(inputs, { ensemble, signal }),
      }
    })
  }
}

function filesFor<File extends ModelFile>(name: string, files: readonly File[] = []): File[] {
  return files.filter(({ model = name }) => model === name)
}

async function firstHeadThatFits(
  name: string,
  heads: readonly ModelFile[] | undefined,
  open: (path: string) => Promise<OpenModel>,
): Promise<OpenModel> {
  const mismatches: string[] = []
  for (const { path } of filesFor(name, heads)) {
    try {
      return await open(path)
    } catch (error) {
      if (!hasCode(error, 'INVALID_ARGUMENT')) throw error
      mismatches.push(error.message)
    }
  }
  throw missingFile(name, 'head', mismatches)
}

/**
 * The error for a file that the proxy was not started with. It is the operator's fault, so it is not INVALID_ARGUMENT.
 */
function missingFile(name: string, kind: 'head' | 'encoder', details: readonly string[]): VeilError {
  const advice = `The proxy has no ${kind} for ${name}. Start it with --${kind} ${name}=FILE.`
  return new VeilError('FAILED_PRECONDITION', [advice, ...details].join(' '))
}
