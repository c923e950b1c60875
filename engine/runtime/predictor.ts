// One plan under real encryption: from the client's bytes to the bytes that go back.

import { type KeySpec, keyName } from '../../common/ckks/keys.js'
import { VeilError } from '../../common/errors.js'
import { featureCount } from '../../common/models/description.js'
import { inputShape, refreshShapes } from '../../common/models/traffic.js'
import type { Ciphertext, EncryptedEvaluator, EvaluationKey } from '../evaluator.js'
import { secureRandom } from '../math/random.js'
import type { Plan } from '../model/model.js'
import { Executor, type Progress } from '../program/executor.js'
import { type Perturbations, perturbationsOf } from '../program/slots.js'
import type { WeightCache } from '../program/weight-cache.js'
import { type Draws, drawSamples } from '../smoothing.js'
import { withTemporaries } from '../temporaries.js'
import { exportCut } from './cut.js'
import type { EncryptionKey } from './encryption-key.js'
import { Mask } from './mask.js'
import { imaginaryNoise, realNoise, spoilingNoise } from './result-noise.js'
import { type Zeros, zeroKeyIndex } from './zeros.js'

export interface LoadedKey {
  readonly spec: KeySpec
  readonly key: EvaluationKey | EncryptionKey
  release(): void
}

/** After `send` the prediction goes on at once. `receive` must be answered with the client's bytes for that index. */
type PredictionPause =
  | Progress
  | { readonly kind: 'send'; readonly index: number; readonly bytes: Uint8Array }
  | { readonly kind: 'receive'; readonly index: number }

/**
 * A prediction as a generator, which returns the result's bytes. Ending it early frees all that it holds. Any number
 * may be under way at once.
 */
export type Prediction = Generator<PredictionPause, Uint8Array, Uint8Array | undefined>

export class Predictor {
  private readonly executor: Executor
  private prepared?: Perturbations[]

  constructor(
    private readonly evaluator: EncryptedEvaluator,
    private readonly plan: Plan,
    cache: WeightCache,
    private readonly zeros: Zeros,
  ) {
    this.executor = new Executor(evaluator, plan.program, plan.description.encryption.keys, cache)
  }

  /** Draws the next prediction's noise ahead of time. It is used once. */
  prepare(): void {
    this.prepared ??= this.perturbations()
  }

  encodeWeights(): Generator<void, void> {
    return this.executor.encodeWeights()
  }

  /**
   * Runs the plan on an uploaded input. Only the first `inputs` rows of the result can be read. `draws` fixes each
   * row's noise, for comparing evaluators: nothing in a request reaches it.
   */
  *predict(
    input: Uint8Array,
    loaded: readonly LoadedKey[],
    draws?: readonly Draws[],
    inputs = this.plan.description.upload.rows,
  ): Prediction {
    const { evaluator } = this
    const { description } = this.plan
    const { keys: specs } = description.encryption
    const keys = specs.map((spec) => keyOf(spec, loaded))
    const encryptionKey = keys[specs.findIndex(({ kind }) => kind === 'encryption')] as EncryptionKey
    const perturbations = draws ? this.perturbations(draws) : (this.prepared ?? this.perturbations())
    this.prepared = undefined

    const shapes = refreshShapes(description)
    const masks = new Map<number, Mask>()
    const maskOf = (index: number): Mask => {
      if (!masks.has(index)) masks.set(index, new Mask(evaluator, shapes[index], encryptionKey))
      return masks.get(index) as Mask
    }
    let sent = 0
    const ciphertexts = this.imported(input)
    const run = this.executor.execute(ciphertexts, (index) => keys[index] as EvaluationKey, perturbations)
    try {
      for (let answer: Ciphertext | undefined; ; ) {
        const { done, value } = run.next(answer)
        answer = undefined
        if (done) return this.exported(value, inputs, () => this.resultZero(keys, input))
        if (value.kind === 'progress') yield value
        else if (value.kind === 'send') {
          sent = value.index + 1
          yield { kind: 'send', index: value.index, bytes: maskOf(value.index).hide(value.ciphertext) }
        } else {
          // Make the next mask while the client works on this refresh.
          if (sent < shapes.length) maskOf(sent)
          const bytes = yield { kind: 'receive', index: value.index }
          const mask = maskOf(value.index)
          answer = mask.remove(bytes as Uint8Array)
          masks.delete(value.index)
          mask.release()
        }
      }
    } finally {
      run.return([])
      for (const mask of masks.values()) mask.release()
    }
  }

  close(): void {
    this.executor.close()
  }

  private imported(input: Uint8Array): Ciphertext[] {
    const { description } = this.plan
    const { ciphertexts: count } = description.upload
    const size = input.length / count
    const ciphertexts: Ciphertext[] = []
    try {
      for (let part = 0; part < count; part++)
        ciphertexts.push(
          this.evaluator.importFresh(input.subarray(part * size, (part + 1) * size), inputShape(description)),
        )
      return ciphertexts
    } catch (error) {
      for (const ciphertext of ciphertexts) this.evaluator.release(ciphertext)
      throw error
    }
  }

  /**
   * Exports and releases the result's ciphertexts. Each gets a fresh encryption of zero, and noise over all but the
   * answer.
   */
  private exported(parts: readonly Ciphertext[], inputs: number, encryptZero: () => Ciphertext): Uint8Array {
    const { evaluator } = this
    const { description } = this.plan
    const { primes, scale, period } = description.result
    return withTemporaries(evaluator, (keep) => {
      const concealed = parts.map(keep).map((ciphertext, part) => {
        const real = keep(evaluator.encode(realNoise(description, part, secureRandom), scale, primes))
        const imaginary = keep(
          evaluator.encodeCoefficients(imaginaryNoise(description, secureRandom), primes),
        )
        const fresh = keep(evaluator.add(ciphertext, keep(encryptZero())))
        const noisy = keep(evaluator.addPlain(keep(evaluator.addPlain(fresh, real)), imaginary))
        if (inputs === description.upload.rows) return noisy
        const spoiling = spoilingNoise(description, inputs, secureRandom)
        return keep(evaluator.addPlain(noisy, keep(evaluator.encodeCoefficients(spoiling, primes))))
      })
      return Buffer.concat(concealed.map((each) => exportCut(evaluator, each, period)))
    })
  }

  /**
   * An encryption of zero for the result, from one of the caller's keys. A plan with no keys has no trace either, so
   * its input is a whole encryption, and serves as a public key.
   */
  private resultZero(keys: readonly LoadedKey['key'][], input: Uint8Array): Ciphertext {
    const { evaluator, zeros } = this
    const { description } = this.plan
    const key = keys[zeroKeyIndex(description)] as EvaluationKey | undefined
    if (key) return zeros.fromKey(key, description.result.primes)
    const first = input.subarray(0, input.length / description.upload.ciphertexts)
    return withTemporaries(evaluator, (keep) =>
      zeros.fromSample(
        keep(evaluator.importFresh(first, inputShape(description))),
        description.result.primes,
      ),
    )
  }

  /** Each row has noise of its own, so that no two certificates are wrong for the same reason. */
  private perturbations(draws?: readonly Draws[]): Perturbations[] {
    const { certificate, input, packing, upload } = this.plan.description
    if (!certificate) return []
    const fresh = (): Draws => drawSamples(certificate, featureCount(input.shape), secureRandom)
    const noise = draws ?? Array.from({ length: upload.rows }, fresh)
    return noise.map((each) => perturbationsOf(this.plan.program, packing, each))
  }
}

function keyOf(spec: KeySpec, loaded: readonly LoadedKey[]): LoadedKey['key'] {
  const found = loaded.find((each) => keyName(each.spec) === keyName(spec))
  if (found) return found.key
  throw new VeilError('INVALID_ARGUMENT', `The plan's ${spec.kind} key ${keyName(spec)} is missing.`)
}
