// One job in a worker: its keys are loaded and its prediction is stepped, each in the job's own turns.

import type { BirpcReturn } from 'birpc'
import { digitCount } from '../../../common/ckks/keys.js'
import { free } from '../../../common/memory.js'
import { abortable } from '../../../common/waiting.js'
import type { LoadedKey, Predictor, Runtime } from '../../../engine/runtime/runtime.js'
import { collectBuffers } from '../../garbage.js'
import type { Job, NamedKey, Progress, ServerCalls, WorkerCalls } from './protocol.js'
import type { TimeSlicer } from './time-slicer.js'

/** Often enough for a progress bar, and too seldom to cost anything. */
const PROGRESS_INTERVAL_MS = 100

/** A turn lasts this long, or until the prediction must wait. Most steps take less time than passing a turn on does. */
const TURN_MS = 2

/** Marks work that is started ahead as handled: its failure is met where it is awaited, or never. */
function ahead<T>(work: Promise<T>): Promise<T> {
  work.catch(() => {})
  return work
}

export class Run {
  private nextReportAt = 0

  constructor(
    private readonly job: Job,
    private readonly server: BirpcReturn<ServerCalls, WorkerCalls>,
    private readonly slicer: TimeSlicer,
    private readonly signal: AbortSignal,
  ) {}

  async *loadKeys(runtime: Runtime, keys: readonly NamedKey[]): AsyncGenerator<[string, LoadedKey]> {
    const { server, job, signal } = this
    this.report({ stage: 'loading keys', fraction: 0 })
    await server.openKeys(
      job.id,
      keys.map(({ name }) => name),
    )
    let coming = ahead(server.nextDigit(job.id))
    for (const { name, spec } of keys) {
      const digits: Uint8Array[] = []
      while (digits.length < digitCount(spec)) {
        digits.push((await abortable(coming, signal)) as Uint8Array)
        coming = ahead(server.nextDigit(job.id))
      }
      await this.turn()
      const key = await runtime.loadKey(spec, digits)
      for (const digit of digits) free(digit)
      yield [name, key]
    }
  }

  async encodeWeights(predictor: Predictor): Promise<void> {
    for (const _ of predictor.encodeWeights()) await this.turn()
  }

  async predict(
    predictor: Predictor,
    keys: LoadedKey[],
    input: Uint8Array,
    inputs: number,
  ): Promise<Uint8Array> {
    const { server, job, signal } = this
    const steps = predictor.predict(input, keys, undefined, inputs)
    const answers = new Map<number, Promise<Uint8Array>>()
    let answer: Uint8Array | undefined
    let turnEnd = 0
    try {
      while (true) {
        if (answer || performance.now() >= turnEnd) {
          await this.turn()
          turnEnd = performance.now() + TURN_MS
        }
        const { done, value: step } = steps.next(answer)
        if (answer) free(answer)
        answer = undefined
        if (done) return step
        if (step.kind === 'progress') this.report({ stage: step.stage, fraction: step.fraction })
        else if (step.kind === 'send') {
          answers.set(
            step.index,
            ahead(server.refresh(job.id, step.index, step.bytes).finally(() => free(step.bytes))),
          )
        } else {
          answer = await abortable(answers.get(step.index) as Promise<Uint8Array>, signal)
          answers.delete(step.index)
          collectBuffers('young')
        }
      }
    } finally {
      steps.return(new Uint8Array())
    }
  }

  private turn(): Promise<void> {
    return abortable(this.slicer.turn(this.job), this.signal)
  }

  private report(progress: Progress): void {
    if (performance.now() < this.nextReportAt) return
    this.nextReportAt = performance.now() + PROGRESS_INTERVAL_MS
    void this.server.report.asEvent(this.job.id, progress)
  }
}
