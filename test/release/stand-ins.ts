// Files that a page expects its reader to have. The check downloads nothing, so small ones take their place.

import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import sharp from 'sharp'
import { photograph, photographModel } from '../support/encoders.js'

export const STAND_INS = {
  async 'docs/photographs.md'(folder) {
    writeFileSync(join(folder, 'resnet18.onnx'), photographModel({ side: 224 }))
    const numbered = ['photos', 'held-out/0'].flatMap((name) => [1, 2, 3, 4].map((at) => `${name}/${at}.jpg`))
    for (const [seed, name] of ['cat.jpg', ...numbered].entries()) {
      const { data, ...raw } = photograph(320, 240 + 20 * seed, seed)
      mkdirSync(dirname(join(folder, name)), { recursive: true })
      await sharp(data, { raw }).toFile(join(folder, name))
    }
  },
}
