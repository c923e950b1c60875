// The default input range, on data that calibration did not see.

import { expect, test } from 'vitest'
import { withRanges } from '../../compiler/calibrate/input-range.js'
import { Observer } from '../../compiler/calibrate/observer.js'
import { Runner } from '../../compiler/calibrate/runner.js'
import { survey } from '../../compiler/calibrate/survey.js'
import { chainOf } from '../../compiler/graph/chain.js'
import { gaussians, seededRandom } from '../../engine/math/random.js'
import { randomNetwork } from '../support/networks.js'

test.each([
  ['few embeddings', 384, 60, (z) => z / 20],
  ['skewed measurements', 30, 400, (z) => 10 * Math.exp(z / 2)],
])('under 1%% of later rows are refused, for %s', async (name, width, count, shaped) => {
  const random = seededRandom(name)
  const draw = () => ({ input: Float32Array.from(gaussians(random, width), shaped) })
  const input = { shape: [width] }
  const network = chainOf(randomNetwork([width, 2]))
  const seen = await survey(
    new Observer(network, await Runner.open(network)),
    input,
    Array.from({ length: count }, draw),
  )
  const { min, max } = withRanges(seen, input, { network })
  const isRefused = ({ input: row }) => row.some((value, at) => value < min[at] || value > max[at])
  expect(Array.from({ length: 2000 }, draw).filter(isRefused).length).toBeLessThan(20)
})
