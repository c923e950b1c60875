// A whole plan in this process, from a plain input to decrypted slots.

import { digitCount } from '../../common/ckks/keys.js'
import { assertSecure } from '../../common/ckks/parameters.js'
import { packInput } from '../../common/models/packing.js'
import { inputShape, refreshShapes } from '../../common/models/traffic.js'
import { type EvaluatorName, resolveEvaluator } from '../../engine/backends/select.js'
import { seededRandom } from '../../engine/math/random.js'
import type { Plan } from '../../engine/model/model.js'
import { perturbationsOf } from '../../engine/program/slots.js'
import { type LoadedKey, Runtime } from '../../engine/runtime/runtime.js'
import { Simulation } from '../../engine/runtime/simulation.js'
import { type Draws, seededDraws } from '../../engine/smoothing.js'
import { Cipher, generateKeyDigits, generateSecretKey } from '../../sdk/phoenix/crypto/index.js'

export interface Runner {
  /** Without `draws`, a verdict has noise of the runner's own. */
  slots(input: ArrayLike<number>, draws?: Draws): Float64Array
  close(): void
}

export function simulatedRunner({ description, program }: Plan): Runner {
  const { encryption, packing, certificate } = description
  const simulation = new Simulation(program, encryption, encryption.keys, seededRandom('simulation'))
  let runs = 0
  return {
    slots(input, draws = certificate && seededDraws(certificate, input.length, `simulation ${runs++}`)) {
      return simulation.slots(packInput(packing, input), draws && perturbationsOf(program, packing, draws))
    },
    close() {},
  }
}

/** Real encryption, under a key that is made for this runner and never stored. */
export async function encryptedRunner(plan: Plan): Promise<Runner> {
  assertSecure(plan.description.encryption)
  return runnerOn((await resolveEvaluator('auto')).name, plan)
}

/** As `encryptedRunner`, on whatever parameters the plan has. */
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
  return {
    slots(input, draws) {
      const request = cipher.encrypt(packInput(packing, input), packing.scale, inputShape(description))
      const prediction = predictor.predict(request, keys, draws)
      const answers: Uint8Array[] = []
      for (let step = prediction.next(); ; ) {
        const { done, value } = step
        if (done) return cipher.decrypt(value, result.primes, result.scale)
        if (value.kind === 'send') answers.push(cipher.refresh(value.bytes, shapes[value.index]))
        step = prediction.next(value.kind === 'receive' ? answers.shift() : undefined)
      }
    },
    close() {
      cipher.close()
      runtime.close()
    },
  }
}
