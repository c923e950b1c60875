// Veil's native evaluator as a contender, run by the server's executor. Unlike a peer's, its time includes encoding
// the verdict's noise.

import { digitCount } from '../../../common/ckks/keys.js'
import type { Encryption } from '../../../common/models/description.js'
import { inputShape, refreshShapes } from '../../../common/models/traffic.js'
import type { Ciphertext, EncryptedEvaluator, EvaluationKey } from '../../../engine/evaluator.js'
import { type NativeOptions, openNativeEvaluator } from '../../../engine/evaluators/native/index.js'
import { type Execution, Executor } from '../../../engine/program/executor.js'
import { exportCut } from '../../../engine/runtime/cut.js'
import { Cipher, generateKeyDigits, generateSecretKey } from '../../../sdk/phoenix/crypto/index.js'
import { probeKernels } from '../../native/probe.js'
import type { Contender } from './contender.js'
import type { Tasks } from './tasks.js'

/** What a client would make, once for all the forms of Veil. */
export interface Client {
  readonly cipher: Cipher
  readonly keyDigits: readonly Uint8Array[][]
}

export async function openClient(encryption: Encryption): Promise<Client> {
  const secretKey = await generateSecretKey(encryption)
  const digits: Uint8Array[] = []
  for await (const digit of generateKeyDigits(encryption, secretKey, encryption.keys)) digits.push(digit)
  return {
    cipher: await Cipher.open(encryption, secretKey),
    keyDigits: encryption.keys.map((spec) => digits.splice(0, digitCount(spec))),
  }
}

export class Veil implements Contender {
  private readonly keys: (EvaluationKey | undefined)[]
  private readonly executors: Record<string, Executor>
  private readonly input: Ciphertext
  /** The client's answers to the refreshes, kept from the first run. */
  private readonly answers: Ciphertext[] = []
  private result?: Ciphertext

  private constructor(
    private readonly evaluator: EncryptedEvaluator,
    private readonly options: Required<NativeOptions>,
    private readonly tasks: Tasks,
    private readonly client: Client,
  ) {
    const { encryption, packing } = tasks.description
    const shape = inputShape(tasks.description)
    this.keys = encryption.keys.map((spec, index) =>
      spec.kind === 'encryption' ? undefined : evaluator.importKey(spec, client.keyDigits[index]),
    )
    this.executors = Object.fromEntries(
      Object.entries(tasks.programs).map(([task, program]) => [
        task,
        new Executor(evaluator, program, encryption.keys),
      ]),
    )
    this.input = evaluator.importFresh(client.cipher.encrypt(tasks.input, packing.scale, shape), shape)
  }

  static async open(options: Required<NativeOptions>, tasks: Tasks, client: Client): Promise<Veil> {
    return new Veil(await openNativeEvaluator(tasks.description.encryption, options), options, tasks, client)
  }

  async run(task: string): Promise<number> {
    const { evaluator, keys, tasks } = this
    if (this.result) evaluator.release(this.result)
    const input = evaluator.dropTo(this.input, tasks.programs[task].instructions[0].primes)
    const keyAt = (index: number) => keys[index] as EvaluationKey
    const start = performance.now()
    this.result = this.finish(this.executors[task].execute([input], keyAt, tasks.perturbations))
    return (performance.now() - start) / 1000
  }

  async transform(): Promise<number> {
    const { ringDegree } = this.evaluator.parameters
    return (await probeKernels({ ringDegree, ...this.options })).transformSeconds
  }

  async votes(): Promise<number[]> {
    const { primes, scale, slots } = this.tasks.description.result
    const bytes = this.evaluator.exportCiphertext(this.result as Ciphertext)
    const values = this.client.cipher.decrypt(bytes, primes, scale)
    return slots.map((slot) => values[slot])
  }

  close(): void {
    this.evaluator.close()
  }

  private finish(execution: Execution): Ciphertext {
    const { evaluator, answers } = this
    for (let answer: Ciphertext | undefined; ; ) {
      const { done, value } = execution.next(answer)
      // The evaluator queues its work. What a client would have to wait for is done before its answer is used.
      if (done || value.kind === 'send') evaluator.finish?.()
      if (done) return value[0]
      if (value.kind === 'send') answers[value.index] ??= this.refreshed(value.ciphertext, value.index)
      answer = value.kind === 'receive' ? evaluator.dropTo(answers[value.index], value.primes) : undefined
    }
  }

  private refreshed(ciphertext: Ciphertext, index: number): Ciphertext {
    const shape = refreshShapes(this.tasks.description)[index]
    const answer = this.client.cipher.refresh(
      exportCut(this.evaluator, ciphertext, shape.maskedPeriod),
      shape,
    )
    return this.evaluator.importFresh(answer, shape)
  }
}
