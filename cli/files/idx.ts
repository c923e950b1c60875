// MNIST's IDX format: a file of images, with a file of labels beside it.

import { existsSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { messageOf, refusal } from '../../common/errors.js'
import { featureCount, type InputDescription } from '../../common/models/description.js'
import { fitsShape } from '../../common/models/shapes.js'
import { type ByteReader, openBytes } from './bytes.js'
import { byteSample } from './pixels.js'
import { type ReadOptions, type Samples, wrongShape } from './sample.js'

export async function* readIdx(
  name: string,
  bytes: ByteReader,
  input: InputDescription,
  options: ReadOptions,
): Samples {
  const [count, ...shape] = await readSizes(bytes)
  if (shape.length === 0) throw refusal('It is an IDX file of labels. Give the file of images beside it.')
  if (!fitsShape(shape, input)) throw wrongShape('images', shape, input)
  const labels = readLabels(name, count)
  try {
    for (let index = 0; index < count; index++) {
      const sample = byteSample(`${name}[${index}]`, await bytes.read(featureCount(shape)), input, options)
      yield { ...sample, label: (await labels.next()).value }
    }
  } finally {
    await labels.return(undefined)
  }
}

async function readSizes(bytes: ByteReader): Promise<number[]> {
  const rank = (await bytes.read(4))[3]
  const sizes = await bytes.read(4 * rank)
  return Array.from({ length: rank }, (_, axis) => sizes.readUInt32BE(4 * axis))
}

/** Yields the labels from the file beside the images, or nothing if there is none. */
async function* readLabels(imagesPath: string, count: number): AsyncGenerator<number, undefined> {
  if (!basename(imagesPath).includes('images')) return
  const stem = basename(imagesPath, '.gz').replace('images', 'labels').replace(/idx\d/, 'idx1')
  const path = [stem, `${stem}.gz`].map((file) => join(dirname(imagesPath), file)).find(existsSync)
  if (!path) return
  const bytes = await openBytes(path)
  try {
    const sizes = await readSizes(bytes)
    if (sizes.join() !== `${count}`)
      throw refusal(`It holds ${sizes.join(' × ')} labels for ${count} images.`)
    for (let index = 0; index < count; index++) yield (await bytes.read(1))[0]
  } catch (cause) {
    throw refusal(`Its label file ${path} cannot be used. ${messageOf(cause)}`, { cause })
  } finally {
    await bytes.close()
  }
}
