// CIFAR-10's binary batches: for each image, a label byte and then its red, green and blue planes.

import { featureCount, type InputDescription } from '../../common/models/description.js'
import { fitsShape } from '../../common/models/shapes.js'
import type { ByteReader } from './bytes.js'
import { byteSample } from './pixels.js'
import { type ReadOptions, type Samples, wrongShape } from './sample.js'

const SHAPE = [3, 32, 32]

export async function* readCifar(
  name: string,
  bytes: ByteReader,
  input: InputDescription,
  options: ReadOptions,
): Samples {
  if (!fitsShape(SHAPE, input)) throw wrongShape('CIFAR images', SHAPE, input)
  for (let index = 0; !(await bytes.atEnd()); index++) {
    const record = await bytes.read(1 + featureCount(SHAPE))
    yield { ...byteSample(`${name}[${index}]`, record.subarray(1), input, options), label: record[0] }
  }
}
