// The full-size model of the trials: the example that certifies digits, whose default plan has refreshes.

import { cpSync } from 'node:fs'
import { join } from 'node:path'
import sharp from 'sharp'
import { expect } from 'vitest'
import { packagePath } from '../../../common/paths.js'
import { loadCompiledModel } from '../../../compiler/store/load.js'
import { newFolder } from '../../support/server.js'

export const DIGIT_MODEL = 'mnist-phoenix'
const folder = packagePath('examples', 'models', DIGIT_MODEL)
export const digitModel = await loadCompiledModel(folder)

/** Each gets so many more votes than it needs that an abstention is a fault. */
const digits = await Promise.all(
  [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(async (digit) => {
    const image = sharp(packagePath('examples', 'digits', `${digit}.png`))
    const pixels = await image.greyscale().raw().toBuffer()
    return { label: String(digit), input: Array.from(pixels, (grey) => grey / 255) }
  }),
)

export function digitModels() {
  const models = newFolder()
  cpSync(folder, join(models, DIGIT_MODEL), { recursive: true })
  return models
}

/** `predict` may give nothing, for a client that was killed. */
export async function certifyRightly(predict, random) {
  const { label, input } = random.pick(digits)
  const verdict = await predict(input)
  if (!verdict) return undefined
  expect(verdict).toMatchObject({ status: 'certified', label, plan: 'light' })
  expect(verdict.rounds).toBeGreaterThan(1)
  return verdict
}
