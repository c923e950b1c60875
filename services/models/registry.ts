// The served models: every subfolder of the models folder that has a description.

import { existsSync } from 'node:fs'
import { readdir, readFile, stat } from 'node:fs/promises'
import { join } from 'node:path'
import type { Logger } from 'pino'
import { messageOf, VeilError } from '../../common/errors.js'
import { unlessMissing } from '../../common/files.js'
import { MAX_MESSAGE_BYTES, Models } from '../../common/grpc/contract.js'
import { descriptionToWire } from '../../common/grpc/descriptions.js'
import { assertUsable } from '../../common/models/consistency.js'
import {
  type CspsDescription,
  DESCRIPTION_FILE,
  MODEL_NAME,
  type ModelDescription,
  parseDescription,
} from '../../common/models/description.js'
import { loadStoredModel } from '../../engine/model/load.js'
import type { Plan, StoredModel } from '../../engine/model/model.js'
import { loadMainNetwork, type MainNetwork } from '../csps/model.js'
import { checkId } from '../requests.js'
import { choose, PLAN_NAME, type Wanted, whyNone } from './wanted.js'

/** What each scheme's service needs in order to run a model. */
interface ModelOfScheme {
  phoenix: StoredModel
  csps: MainNetwork
}

type Scheme = keyof ModelOfScheme
export type ServedModel = ModelOfScheme[Scheme]

export interface ModelRef {
  readonly name: string
  readonly version: string
  readonly plan?: string
  readonly bulk?: boolean
}

export function fullName({ description }: { description: ModelDescription }): string {
  return `${description.name}@${description.version}`
}

/** One for each plan, by preference. */
function descriptionsOf(model: ServedModel): ModelDescription[] {
  return 'plans' in model ? model.plans.map(({ description }) => description) : [model.description]
}

function assertServable(description: ModelDescription): void {
  assertUsable(description, 'INVALID_ARGUMENT')
  const { length } = Models.DescribeModel.responseSerialize({ model: descriptionToWire(description) })
  if (length > MAX_MESSAGE_BYTES) {
    throw new Error(`Its description takes ${length} bytes, and a message's limit is ${MAX_MESSAGE_BYTES}.`)
  }
}

async function loadModel(directory: string): Promise<ServedModel> {
  const stored = JSON.parse(await readFile(join(directory, DESCRIPTION_FILE), 'utf8'))
  if (stored?.scheme === 'phoenix') {
    const model = await loadStoredModel(directory)
    descriptionsOf(model).forEach(assertServable)
    return model
  }
  const description = parseDescription(stored) as CspsDescription
  assertServable(description)
  return loadMainNetwork(directory, description)
}

/** Changes whenever a file in the folder does, so that an unchanged model is not read again. */
async function stampOf(directory: string): Promise<string> {
  const stamps = (await readdir(directory)).sort().map(async (name) => {
    const file = await unlessMissing(stat(join(directory, name)))
    return [name, file?.ino, file?.size, file?.ctimeMs]
  })
  return JSON.stringify(await Promise.all(stamps))
}

/** A folder as it was last read. */
interface Reading {
  readonly stamp: string
  readonly model?: ServedModel
  readonly failure?: string
}

function byNameThenNewest({ description: a }: ServedModel, { description: b }: ServedModel): number {
  return a.name.localeCompare(b.name) || Date.parse(b.createdAt) - Date.parse(a.createdAt)
}

export class ModelRegistry {
  private models: readonly ServedModel[] = []
  private readings?: Map<string, Reading>

  constructor(
    private readonly directory: string,
    private readonly log: Logger,
  ) {}

  /** Reads the folder and replaces the served set at once. Calls in progress keep the models that they have. */
  async load(): Promise<void> {
    const folders = await readdir(this.directory).catch((cause) => {
      throw new VeilError('INVALID_ARGUMENT', `The models folder cannot be read: ${messageOf(cause)}.`, {
        cause,
      })
    })
    const readings = new Map<string, Reading>()
    const models = new Map<string, ServedModel>()
    for (const folder of folders.sort()) {
      // Hidden folders are models still being written, or a mounted volume's own.
      if (folder.startsWith('.') || !existsSync(join(this.directory, folder, DESCRIPTION_FILE))) continue
      const reading = await this.read(folder)
      readings.set(folder, reading)
      if (reading.model) models.set(fullName(reading.model), reading.model)
    }
    const isSame =
      models.size === this.models.length && this.models.every((model) => models.has(fullName(model)))
    if (!isSame || !this.readings) this.log.info({ models: [...models.keys()] }, 'models loaded')
    this.readings = readings
    this.models = [...models.values()].sort(byNameThenNewest)
  }

  /** By name, then newest first. */
  list(): readonly ServedModel[] {
    return this.models
  }

  ofScheme<S extends Scheme>(scheme: S): ModelOfScheme[S][] {
    return this.models.filter(({ description }) => description.scheme === scheme) as ModelOfScheme[S][]
  }

  /** What this client can use, in the order of `list`. */
  offers(wanted: Wanted): ModelDescription[] {
    return this.models.flatMap((model) => choose(descriptionsOf(model), wanted) ?? [])
  }

  /** An empty version finds the newest that the client can use. */
  describe(name: string, version: string, wanted: Wanted): ModelDescription {
    const candidates = version ? [this.find(name, version)] : this.versionsOf(name)
    const offer = choose(candidates.flatMap(descriptionsOf), wanted)
    if (!offer) throw whyNone(descriptionsOf(candidates[0]), wanted)
    return offer
  }

  /** Whether the client could move on from this served version. */
  hasNewer({ name, version }: ModelDescription, wanted: Wanted): boolean {
    const versions = this.versionsOf(name)
    const newer = versions.slice(0, versions.indexOf(this.find(name, version)))
    return choose(newer.flatMap(descriptionsOf), wanted) !== undefined
  }

  /** The model of a request, which must name its version. */
  require<S extends Scheme>(scheme: S, ref: ModelRef | null | undefined): ModelOfScheme[S] {
    if (!ref?.version)
      throw new VeilError('INVALID_ARGUMENT', 'The request must name a model and its version.')
    const model = this.find(ref.name, ref.version)
    if (model.description.scheme === scheme) return model as ModelOfScheme[S]
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${ref.name} is a ${model.description.scheme} model, not ${scheme}.`,
    )
  }

  requirePlan(ref: ModelRef | null | undefined): Plan {
    const model = this.require('phoenix', ref)
    const wanted = checkId('plan', ref?.plan || 'classic', PLAN_NAME)
    const plan = model.plans.find(({ description }) => description.plan === wanted)
    if (!plan) throw whyNone(descriptionsOf(model), { formats: [], plan: wanted })
    if (!ref?.bulk) return plan
    if (plan.bulk) return plan.bulk
    throw new VeilError('NOT_FOUND', `The ${wanted} plan of ${ref.name} takes one input at a time.`)
  }

  /** Newest first. */
  private versionsOf(name: string): ServedModel[] {
    checkId("A model's name", name, MODEL_NAME)
    const versions = this.models.filter(({ description }) => description.name === name)
    if (versions.length === 0) throw new VeilError('NOT_FOUND', `No model named ${name} is served.`)
    return versions
  }

  private find(name: string, version: string): ServedModel {
    const versions = this.versionsOf(name)
    const model = versions.find(({ description }) => description.version === version)
    if (model) return model
    const newest = versions[0].description.version
    throw new VeilError('NOT_FOUND', `That version of ${name} is not served; the newest is ${newest}.`)
  }

  /** A folder that has become unusable, as it is while a copy is half done, goes on serving what it held. */
  private async read(folder: string): Promise<Reading> {
    const directory = join(this.directory, folder)
    const last = this.readings?.get(folder)
    const stamp = await stampOf(directory).catch(messageOf)
    // A failure may have been the disk's, so it is tried again.
    if (stamp === last?.stamp && !last.failure) return last
    try {
      return { stamp, model: await loadModel(directory) }
    } catch (error) {
      const reason = messageOf(error)
      const stillServing = last?.model && fullName(last.model)
      if (reason !== last?.failure) this.log.warn({ folder, reason, stillServing }, 'model skipped')
      return { stamp, model: last?.model, failure: reason }
    }
  }
}
