// A whole plan in this process, from a plain input to decrypted slots.

import { digitCount } from '../common/ckks/keys.js'
import { assertSecure } from '../common/ckks/parameters.js'
import { featureCount } from '../common/models/description.js'
import { packInputs, resultRows } from '../common/models/packing.js'
import { inputShape, refreshShapes } from '../common/models/traffic.js'
import { type EvaluatorName, resolveEvaluator } from '../engine/evaluators/select.js'
import { withSumsTogether } from '../engine/evaluators/simulated/order.js'
import type { Loops } from '../engine/evaluators/simulated/slots.js'
import { seededRandom } from '../engine/math/random.js'
import type { Plan } from '../engine/model/model.js'
import { perturbationsOf } from '../engine/program/slots.js'
import { type LoadedKey, Runtime } from '../engine/runtime/runtime.js'
import { Simulation } from '../engine/runtime/simulation.js'
import { type Draws, seededDraws } from '../engine/smoothing.js'
import { Cipher, generateKeyDigits, generateSecretKey } from '../sdk/phoenix/crypto/index.js'

export interface Runner {
  /**
   * Makes one call, with an encoded input in each row, and returns each row's slots. Without `draws`, a verdict has
   * noise of the runner's own.
   */
  rows(inputs: readonly ArrayLike<number>[], draws?: readonly Draws[]): Float64Array[]
  /** The same for one input. */
  slots(input: ArrayLike<number>, draws?: Draws): Float64Array
  close(): void
}

function runnerOf(
  { packing, upload }: Plan['description'],
  call: (packed: Float64Array[], draws: readonly Draws[] | undefined) => Float64Array,
  close: () => void = () => {},
): Runner {
  const rows: Runner['rows'] = (inputs, draws) =>
    resultRows(upload.rows, call(packInputs(packing, upload, inputs), draws), inputs.length)
  return { rows, slots: (input, draws) => rows([input], draws && [draws])[0], close }
}

export function simulatedRunner({ description, program }: Plan, loops?: Loops): Runner {
  const { encryption, packing, certificate, input } = description
  const simulation = new Simulation(
    withSumsTogether(program),
    encryption,
    encryption.keys,
    seededRandom('simulation'),
    loops,
  )
  let runs = 0
  const own = (): Draws[] =>
    certificate ? [seededDraws(certificate, featureCount(input.shape), `simulation ${runs++}`)] : []
  return runnerOf(description, (packed, draws = own()) =>
    simulation.servedSlots(
      description,
      packed,
      draws.map((each) => perturbationsOf(program, packing, each, loops?.fourDots)),
    ),
  )
}

/** Real encryption, under a key that is made for this runner and never stored. */
export async function encryptedRunner(plan: Plan): Promise<Runner> {
  assertSecure(plan.description.encryption)
  return runnerOn((await resolveEvaluator('auto')).name, plan)
}

/** Like `encryptedRunner`, but it also runs insecure parameters, for tests. */
export async function runnerOn(evaluator: EvaluatorName, plan: Plan): Promise<Runner> {
  const { description } = plan
  const { encryption, packing, result } = description
  const runtime = await Runtime.open(evaluator, encryption)
  const secretKey = await generateSecretKey(encryption)
  const keys: LoadedKey[] = []
  const digits: Uint8Array[] = []
  for await (const digit of generateKeyDigits(encryption, secretKey, encryption.keys)) {
    const spec = encryption.keys[keys.length]
    if (digits.push(digit) === digitCount(spec)) keys.push(await runtime.loadKey(spec, digits.splice(0)))
  }
  const cipher = await Cipher.open(encryption, secretKey)
  secretKey.fill(0)
  const predictor = runtime.load(plan)
  const shapes = refreshShapes(description)
  return runnerOf(
    description,
    (packed, draws) => {
      const request = Buffer.concat(
        packed.map((part) => cipher.encrypt(part, packing.scale, inputShape(description))),
      )
      const prediction = predictor.predict(request, keys, draws)
      const answers: Uint8Array[] = []
      for (let step = prediction.next(); ; ) {
        const { done, value } = step
        if (done) return cipher.decrypt(value, result.primes, result.scale, result.period, result.ciphertexts)
        if (value.kind === 'send') answers.push(cipher.refresh(value.bytes, shapes[value.index]))
        step = prediction.next(value.kind === 'receive' ? answers.shift() : undefined)
      }
    },
    () => {
      cipher.close()
      runtime.close()
    },
  )
}
