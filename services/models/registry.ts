// The catalog of a real server: every subfolder of the models folder that has a description.

import { existsSync } from 'node:fs'
import { readdir, readFile, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import type { Logger } from 'pino'
import { messageOf, VeilError } from '../../common/errors.js'
import { unlessMissing } from '../../common/files.js'
import { MAX_MESSAGE_BYTES, Models } from '../../common/grpc/contract.js'
import { descriptionToWire } from '../../common/grpc/descriptions.js'
import { assertUsable } from '../../common/models/consistency.js'
import {
  type CspsDescription,
  DESCRIPTION_FILE,
  type ModelDescription,
  parseDescription,
} from '../../common/models/description.js'
import { UNGUARDED } from '../../common/models/guard.js'
import { loadStoredModel } from '../../engine/model/load.js'
import type { Plan } from '../../engine/model/model.js'
import { loadMainNetwork } from '../csps/model.js'
import { ModelCatalog, type ServedModel } from './catalog.js'

/** The most scans in one reload, for a folder that never stops changing. The next reload catches up. */
const MAX_SCANS = 4

export function fullName({ description }: { description: ModelDescription }): string {
  return `${description.name}@${description.version}`
}

function assertServable(description: ModelDescription): void {
  assertUsable(description, 'INVALID_ARGUMENT')
  const { length } = Models.DescribeModel.responseSerialize({ model: descriptionToWire(description) })
  if (length > MAX_MESSAGE_BYTES) {
    throw new Error(`Its description takes ${length} bytes, and a message's limit is ${MAX_MESSAGE_BYTES}.`)
  }
}

async function loadModel(directory: string): Promise<ServedModel<Plan>> {
  const stored = JSON.parse(await readFile(join(directory, DESCRIPTION_FILE), 'utf8'))
  if (stored?.scheme === 'phoenix') {
    const model = await loadStoredModel(directory)
    for (const { description } of model.plans) assertServable(description)
    return model
  }
  const description = parseDescription(stored) as CspsDescription
  assertServable(description)
  return loadMainNetwork(directory, description)
}

/** A value that changes whenever a file in the folder does, so that an unchanged model is not read again. */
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
  readonly model?: ServedModel<Plan>
  readonly failure?: string
}

export class ModelRegistry extends ModelCatalog<Plan> {
  private readings?: Map<string, Reading>

  constructor(
    private readonly directory: string,
    private readonly log: Logger,
  ) {
    super()
  }

  /** Reads the folder, and serves what it holds. */
  async load(): Promise<void> {
    const readings = await this.readAll()
    const models = new Map(
      [...readings.values()].flatMap(({ model }) => (model ? [[fullName(model), model]] : [])),
    )
    const served = this.list()
    const isSame = models.size === served.length && served.every((model) => models.has(fullName(model)))
    if (!isSame || !this.readings) this.log.info({ models: [...models.keys()] }, 'models loaded')
    this.readings = readings
    this.serve([...models.values()])
  }

  /** A model that is renamed during a scan can be missed under both names, so this scans until nothing has changed. */
  private async readAll(): Promise<Map<string, Reading>> {
    let readings = this.readings ?? new Map<string, Reading>()
    let stamps = await this.stamps()
    for (let scans = 1; ; scans++) {
      const earlier = readings
      readings = new Map()
      for (const [folder, stamp] of stamps) {
        readings.set(folder, await this.read(folder, stamp, earlier.get(folder)))
      }
      const before = stamps
      stamps = await this.stamps()
      if (isDeepStrictEqual(stamps, before) || scans === MAX_SCANS) return readings
    }
  }

  /** Each model's folder, with its stamp. */
  private async stamps(): Promise<Map<string, string>> {
    const folders = await readdir(this.directory).catch((cause) => {
      throw new VeilError('INVALID_ARGUMENT', `The models folder cannot be read: ${messageOf(cause)}.`, {
        cause,
      })
    })
    const stamps = new Map<string, string>()
    for (const folder of folders.sort()) {
      const directory = join(this.directory, folder)
      // Hidden folders are models still being written, or a mounted volume's own.
      if (folder.startsWith('.') || !existsSync(join(directory, DESCRIPTION_FILE))) continue
      stamps.set(folder, await stampOf(directory).catch(messageOf))
    }
    return stamps
  }

  /**
   * Reads a model's folder if it has changed. If it has become unusable, as during a copy, the model that it held stays
   * in service.
   */
  private async read(folder: string, stamp: string, last: Reading | undefined): Promise<Reading> {
    // A failure may have been the disk's, so it is tried again.
    if (stamp === last?.stamp && !last.failure) return last
    try {
      const model = await loadModel(join(this.directory, folder))
      if ('plans' in model && model.description.isUnguarded)
        this.log.warn({ model: fullName(model), reason: UNGUARDED }, 'model should be compiled again')
      return { stamp, model }
    } catch (error) {
      const reason = messageOf(error)
      const stillServing = last?.model && fullName(last.model)
      if (reason !== last?.failure) this.log.warn({ folder, reason, stillServing }, 'model skipped')
      return { stamp, model: last?.model, failure: reason }
    }
  }
}
