// The model and the inputs that both systems get.

import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { readInputs } from '../../../cli/files/inputs.js'
import { rawReading } from '../../../cli/files/raw.js'
import { Encoder } from '../../../common/encoder/encoder.js'
import { ENCODER_FILE } from '../../../common/encoder/file.js'
import { inFloat32 } from '../../../common/models/columns.js'
import { Runner } from '../../../compiler/calibrate/runner.js'
import { PlainNetwork } from '../../../compiler/graph/network.js'
import { loadCompiledModel } from '../../../compiler/store/load.js'
import type { CompiledModel } from '../../../compiler/store/model.js'

export interface Test {
  /** The input as an app has it. */
  readonly raw: string | Float32Array
  /** After the model's public encoder, if it has one. This is where both systems' private parts start. */
  readonly encoded: Float32Array
  /** The original network's scores. */
  readonly scores: Float64Array
}

export interface Subject {
  readonly model: CompiledModel
  readonly modelDirectory: string
  readonly folder: string
  readonly tests: readonly Test[]
}

export async function subjectOf(
  modelDirectory: string,
  data: string,
  count: number,
  folder: string,
): Promise<Subject> {
  const model = await loadCompiledModel(modelDirectory)
  const own = model.description.input
  const encoder = own.encoder && (await Encoder.open(await readFile(join(modelDirectory, ENCODER_FILE))))
  const { input, options } = encoder ? rawReading(encoder.terms.input, {}) : { input: own, options: {} }
  const [runner, original] = [await Runner.open(model.original), new PlainNetwork(model.original)]
  const tests: Test[] = []
  for await (const entry of readInputs([data], input, options)) {
    if ('error' in entry) throw entry.error
    const values = inFloat32(entry.input)
    const raw = entry.text ?? values
    const encoded = encoder ? (await encoder.encode(raw)).values : values
    if (tests.push({ raw, encoded, scores: runner.logits(original, encoded) }) === count) break
  }
  await encoder?.close()
  return { model, modelDirectory, folder, tests }
}
