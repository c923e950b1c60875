// Small plans that are written out instruction by instruction, on an insecure ring, and a client for them.

import { onTestFinished } from 'vitest'
import { inputShape } from '../../common/models/traffic.js'
import { denseMatrix } from '../../engine/math/matrix.js'
import { Runtime } from '../../engine/runtime/runtime.js'
import { Cipher, generateSecretKey } from '../../sdk/phoenix/crypto/index.js'
import { insecureParameters, makeKeyDigits } from '../support/ckks.js'
import { seededValues } from '../support/native.js'

export const SLOTS = 256
export const parameters = insecureParameters(2 * SLOTS, 5)
const secretKey = await generateSecretKey(parameters)
export const cipher = await Cipher.open(parameters, secretKey)
export const input = seededValues('input', SLOTS)

/** Part p of the result has, in slot t, input t times the sum of `diagonals` weights of row t of matrix p. */
export function writtenPlan({ keys = [], parts = 1, diagonals = 1, seed = 'weights', result = {} } = {}) {
  const [inputScale, scale] = [2 ** 33, 2 ** 30]
  const pattern = { units: SLOTS, cycle: SLOTS, stride: SLOTS, reach: SLOTS }
  const stage = 'first layer'
  const offsets = Array.from({ length: diagonals }, (_, offset) => offset)
  const weights = Array.from({ length: parts }, (_, part) => seededValues(`${seed} ${part}`, SLOTS * SLOTS))
  const constants = weights.map((values) => ({
    kind: 'diagonals',
    matrix: denseMatrix(SLOTS, values),
    rows: pattern,
    columns: pattern,
    gain: 1,
    withinBlock: false,
  }))
  const instructions = [
    { op: 'input', period: SLOTS, operands: [], primes: 3, scale: inputScale, stage },
    ...constants.flatMap((_, constant) => [
      {
        op: 'multiplyDiagonals',
        constant,
        first: 0,
        offsets,
        operands: offsets.map(() => 0),
        primes: 3,
        scale: scale * parameters.primes[2],
        stage,
      },
      { op: 'rescale', operands: [2 * constant + 1], primes: 2, scale, stage },
    ]),
  ]
  const description = {
    formatVersion: 2,
    scheme: 'phoenix',
    name: 'written',
    version: '0'.repeat(16),
    createdAt: '2026-01-01T00:00:00.000Z',
    plan: 'one-round',
    plans: ['one-round'],
    labels: [],
    input: { shape: [SLOTS], min: [-1], max: [1] },
    encryption: { ...parameters, keys },
    upload: { primes: 3, period: SLOTS, rows: 1, ciphertexts: 1 },
    refreshes: [],
    packing: { version: 1, slotFeatures: [...input.keys()], offset: [0], gain: [1], scale: inputScale },
    result: {
      version: 1,
      primes: 2,
      scale,
      slots: Array.from({ length: parts * SLOTS }, (_, slot) => slot),
      ...(parts > 1 && { ciphertexts: parts }),
      ...result,
    },
  }
  const results = constants.map((_, part) => 2 * part + 2)
  const expected = (slot) => {
    const row = slot % SLOTS
    const own = weights[Math.floor(slot / SLOTS)]
    return (
      offsets.reduce((total, offset) => total + own[row * SLOTS + ((row + offset) % SLOTS)], 0) * input[row]
    )
  }
  return {
    description,
    program: { constants, noise: [], instructions, ...(parts > 1 && { results }) },
    expected,
  }
}

/** Every prediction of `predict` is of one and the same request. */
export async function serve(plan, { evaluator = 'native', cache } = {}) {
  const { description } = plan
  const { encryption, packing, result } = description
  const runtime = await Runtime.open(evaluator, parameters, { threads: 2 })
  onTestFinished(() => runtime.close())
  const digits = await makeKeyDigits(parameters, secretKey, encryption.keys)
  const keys = await Promise.all(encryption.keys.map((spec, index) => runtime.loadKey(spec, digits[index])))
  const predictor = runtime.load(plan, cache)
  const request = cipher.encrypt(input, packing.scale, inputShape(description))
  const predict = () => {
    const bytes = predictor.predict(request, keys).next().value
    return {
      bytes,
      slots: cipher.decrypt(bytes, result.primes, result.scale, result.period, result.ciphertexts),
    }
  }
  return { predict, predictor }
}
