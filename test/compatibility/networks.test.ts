// The stored models of format 3 open whole and keep their answers.

import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { ENCODER_FILE } from '../../common/encoder/file.js'
import { classOf, readClass, readScores } from '../../common/models/verdict.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { simulatedRunner } from '../../evaluation/runners.js'
import { newClient, startServer } from '../support/server.js'
import { casesIn, SAMPLES } from './circuits.js'

const releases = readdirSync(SAMPLES).filter((release) => existsSync(join(SAMPLES, release, 'networks')))
const near = (outputs) => outputs.map((output) => expect.closeTo(output, 1))

describe.each(releases)('a model of %s', (release) => {
  const folder = join(SAMPLES, release, 'networks')

  async function answersOf(name, read) {
    const { plans } = await loadCompiledModel(join(folder, name))
    const [{ description }] = plans
    expect(description.formatVersion).toBe(3)
    const runner = simulatedRunner(plans[0])
    onTestFinished(() => runner.close())
    const cases = casesIn(join(folder, name))
    expect(cases).toHaveLength(2)
    return cases.map(({ input, outputs }) => [read(description, runner.slots(input)), outputs])
  }

  test.each(['frames', 'ending'])('with %s gives its scores on simulated', async (name) => {
    for (const [{ scores }, outputs] of await answersOf(name, readScores))
      expect(scores).toEqual(near(outputs))
  })

  test('that reveals only its class gives that', async () => {
    for (const [winner, outputs] of await answersOf('class-only', readClass))
      expect(winner).toBe(classOf(outputs))
  })

  test('that is a transformer answers texts under encryption, through its stored encoder', async () => {
    const own = join(folder, 'transformer')
    expect((await loadCompiledModel(own)).original.width).toBe(3)
    const client = await newClient((await startServer(folder)).address)
    const model = await client.phoenix('transformer', { encoder: join(own, ENCODER_FILE) })
    const [{ input, outputs }] = casesIn(own)
    expect((await model.predict(input)).scores).toEqual(near(outputs))
  })
})
