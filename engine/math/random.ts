import { createCipheriv, createHash } from 'node:crypto'
import type { RandomSource } from '../../common/random.js'

export { gaussians, type RandomSource, secureRandom, uniforms } from '../../common/random.js'

/** A repeatable source, for planning and simulation. A server never draws from it. */
export function seededRandom(seed: string): RandomSource {
  const stream = createCipheriv('aes-256-ctr', createHash('sha256').update(seed).digest(), Buffer.alloc(16))
  return (words) => new Uint32Array(new Uint8Array(stream.update(Buffer.alloc(4 * words))).buffer)
}
