// A verdict whose noisy copies are its input: each voter counts once, and preselection's copies never vote.

import { describe, expect, test } from 'vitest'
import { joinCopies } from '../../common/models/copies.js'
import { drawNoise } from '../../common/models/noise.js'
import { readVerdict } from '../../common/models/verdict.js'
import { GROUP_COPIES } from '../../compiler/calibrate/copies.js'
import { exactVoteOfCopies } from '../../compiler/graph/exact.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { seededRandom } from '../../engine/math/random.js'
import { validateProgram } from '../../engine/program/validate.js'
import { simulatedRunner } from '../../evaluation/runners.js'
import {
  certificateOf,
  compileNetwork,
  identityNetwork,
  randomInputs,
  randomNetwork,
} from '../support/networks.js'

const random = seededRandom('copies')
const noisy = (input, count) =>
  Array.from(drawNoise(certificateOf().noise, input.length, count, random), (draw) =>
    input.map((value, feature) => value + draw[feature]),
  )

function compileForCopies(layers, settings, options) {
  const calibration = randomInputs(layers[0].inputs, 40).map((datum) => ({
    ...datum,
    copies: noisy(datum.input, GROUP_COPIES),
  }))
  const encoder = { digest: '0'.repeat(64), kind: 'image' }
  const certificate = certificateOf({ ...settings, drawnByClient: true })
  return compileNetwork(layers, certificate, { calibration, encoder, ...options })
}

describe.each([
  ['light', 3],
  ['one-round', 3],
  ['light', 2],
])('on %s, among %i classes whose logits are the input', async (name, classes) => {
  // Neither count is a power of two, so some blocks are spare.
  const settings = { samples: 50, preselectSamples: 5 }
  const { model } = await compileForCopies(identityNetwork(classes), settings, { plans: [name] })
  const [{ description, program }] = model.plans
  const { votesNeeded } = description.certificate
  const runner = simulatedRunner(model.plans[0])
  const copyFor = (top) => new Float32Array(classes).fill(0.2).with(top, 0.8)
  /** The voters in `dissenters` are for class 0, and the others for class 1. */
  const verdictOf = (dissenters, preselected = 1) => {
    const copies = Array.from({ length: 55 }, (_, at) =>
      copyFor(at < 50 ? Number(!dissenters.includes(at)) : preselected),
    )
    return readVerdict(description, runner.slots(joinCopies(description.input, copies)))
  }

  test('each voter counts once', () => {
    expect(verdictOf([])).toEqual({ class: 1, votes: 50 })
    for (const voter of [0, 13, 49]) expect(verdictOf([voter])).toEqual({ class: 1, votes: 49 })
  })

  test('one vote too few abstains, and so does a class that was not preselected', () => {
    const dissenters = Array.from({ length: 51 - votesNeeded }, (_, at) => 7 * at)
    expect(verdictOf(dissenters.slice(1))).toEqual({ class: 1, votes: votesNeeded })
    expect(verdictOf(dissenters)).toBeUndefined()
    expect(verdictOf([], 0)).toBeUndefined()
  })

  test('a stored program that would count a copy twice, or add no noise at all, is refused', () => {
    const { packing, certificate } = description
    const withFirstTwice = packing.slotFeatures.map((at) =>
      at >= classes && at < 2 * classes ? at - classes : at,
    )
    const fewer = program.copies.map((each) =>
      each.draws === 'voting' ? { ...each, count: each.count - 1 } : each,
    )
    const validate = (changed, described) => () =>
      validateProgram({ ...program, ...changed }, { ...description, ...described })
    expect(validate({}, { packing: { ...packing, slotFeatures: withFirstTwice } })).toThrow(
      'a block of its own',
    )
    expect(validate({ copies: fewer })).toThrow('a block of its own')
    expect(validate({ copies: undefined })).toThrow('does not go with its certificate')
    expect(validate({}, { certificate: { ...certificate, drawnByClient: undefined } })).toThrow(
      'does not go with its certificate',
    )
  })
})

test('a network whose copies take several ciphertexts votes as exact arithmetic does', async () => {
  const { model } = await compileForCopies(
    randomNetwork([150, 140, 4]),
    { samples: 100 },
    { plans: ['light'] },
  )
  const [{ description }] = model.plans
  expect(description.upload.ciphertexts).toBeGreaterThan(2)
  const runner = simulatedRunner(model.plans[0])
  const found = randomInputs(150, 4, 'new').map(({ input }) => {
    const copies = noisy(input, 108)
    const exact = exactVoteOfCopies(new PlainNetwork(model.network), copies, 100)
    const verdict = readVerdict(description, runner.slots(joinCopies(description.input, copies)))
    expect(verdict?.class).toBe(exact.votes >= description.certificate.votesNeeded ? exact.class : undefined)
    expect(verdict?.votes ?? 0).toBeLessThanOrEqual(exact.votes)
    return verdict
  })
  expect(found.some(Boolean)).toBe(true)
})

test('too many values in all are refused before any calibration', async () => {
  await expect(compileForCopies(randomNetwork([300, 3]), { samples: 1000 })).rejects.toThrow(
    /1008 noisy copies of the encoder's 300 values/,
  )
})
