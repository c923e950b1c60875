// Stored models keep their answers. Each has `answers.json`: what release 0.1 gave, for inputs whose answer no draw of
// noise changes. An abstention is null, and is for an input that would be certified if there were no noise.

import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { digitCount } from '../../common/ckks/keys.js'
import { digitBytes } from '../../common/ckks/sizes.js'
import { packInput } from '../../common/models/packing.js'
import { inputShape } from '../../common/models/traffic.js'
import { readScores, readVerdict } from '../../common/models/verdict.js'
import { planOf } from '../../engine/model/model.js'
import { Runtime } from '../../engine/runtime/runtime.js'
import { simulatedRunner } from '../../evaluation/runners.js'
import { Cipher } from '../../sdk/phoenix/crypto/index.js'
import { casesIn, circuitsOf, openSample, SAMPLES, WITHDRAWN } from './circuits.js'

describe.each(readdirSync(SAMPLES))('a model of %s gives its answers on simulated', (release) => {
  test.each(circuitsOf(release))('$name', async ({ folder }) => {
    const cases = casesIn(folder)
    expect(cases.length).toBeGreaterThan(2)
    for (const plan of (await openSample(folder)).plans) {
      const runner = simulatedRunner(plan)
      onTestFinished(() => runner.close())
      for (const { input, answer } of cases) {
        const slots = runner.slots(input)
        if (plan.description.certificate) expect(readVerdict(plan.description, slots) ?? null).toEqual(answer)
        else {
          const scores = answer.scores.map((score) => expect.closeTo(score, 2))
          expect(readScores(plan.description, slots)).toEqual({ ...answer, scores })
        }
      }
    }
  })
})

test.each(['0.1.0', '0.2.0'])(
  "a model of %s in the paper's ring is refused, with the remedy",
  async (release) => {
    await expect(openSample(join(SAMPLES, release, 'circuits', WITHDRAWN))).rejects.toThrow(
      /ring degree 131072, which no server runs\. Compile it again/,
    )
  },
)

describe('a verdict that release 0.1 encrypted, on an insecure ring', async () => {
  const folder = join(SAMPLES, '0.1.0', 'insecure-tiny-ring')
  const read = (file) => readFileSync(join(folder, file))
  const plan = planOf(await openSample(folder))
  const { description } = plan
  const { encryption, packing, result } = description
  const cases = casesIn(folder)
  const answers = cases.map(({ answer }) => answer)

  const cipher = await Cipher.open(encryption, read('insecure-published.secret'))
  const verdictIn = (bytes) =>
    readVerdict(description, cipher.decrypt(bytes, result.primes, result.scale)) ?? null

  async function verdictsOf(requests) {
    const runtime = await Runtime.open('native', encryption)
    onTestFinished(() => runtime.close())
    const stored = read('keys.bin')
    let end = 0
    const keys = []
    for (const spec of encryption.keys) {
      const digits = Array.from({ length: digitCount(spec) }, () => {
        const start = end
        end += digitBytes(encryption, spec)
        return stored.subarray(start, end)
      })
      keys.push(await runtime.loadKey(spec, digits))
    }
    const predictor = runtime.load(plan)
    return requests.map((request) => {
      const steps = predictor.predict(request, keys)
      for (let step = steps.next(); ; step = steps.next()) if (step.done) return verdictIn(step.value)
    })
  }

  test('its responses decrypt under its stored secret', () => {
    expect(answers).toEqual([{ class: 2, votes: 40 }, null])
    expect(cases.map((_, index) => verdictIn(read(`response-${index}.bin`)))).toEqual(answers)
  })

  test('its requests get the same verdicts from its keys', async () => {
    expect(await verdictsOf(cases.map((_, index) => read(`request-${index}.bin`)))).toEqual(answers)
  })

  test('so do requests that are encrypted today', async () => {
    const encrypt = ({ input }) =>
      cipher.encrypt(packInput(packing, input), packing.scale, inputShape(description))
    expect(await verdictsOf(cases.map(encrypt))).toEqual(answers)
  })
})
