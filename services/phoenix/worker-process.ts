// The server's handle on one worker process, which can crash, hang or run out of memory.

import { type ChildProcess, fork } from 'node:child_process'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type { BirpcReturn } from 'birpc'
import type { Logger } from 'pino'
import { messageOf, VeilError } from '../../common/errors.js'
import { packagePath } from '../../common/paths.js'
import { openRpc } from '../../common/rpc.js'
import { sum } from '../../engine/math/vectors.js'
import { workOf } from '../../engine/program/cost.js'
import { collectBuffers } from '../garbage.js'
import { fullName } from '../models/registry.js'
import { type Prediction, type PredictionClient, type Preload, programBytes } from './prediction.js'
import type { Job, PlacedPlan, ServerCalls, WorkerCalls, WorkerSettings } from './worker/protocol.js'

const PING_INTERVAL_MS = 500
/** The memory for a worker's programs, as a share of its cache of encoded weights and in addition to it. */
export const PROGRAMS_SHARE = 1 / 4

interface Running extends Preload {
  readonly work: number
  digits?: AsyncIterator<Uint8Array, void>
  /** The first thing to go wrong on this side. It is the cause of whatever the worker then reports. */
  failure?: unknown
}

/** The last number given to a worker or a job. */
let serial = 0

export class WorkerProcess {
  readonly id = ++serial
  private readonly child: ChildProcess
  private readonly remote: BirpcReturn<WorkerCalls, ServerCalls>
  private readonly jobs = new Map<number, Running>()
  /**
   * The plans that the worker holds, least recently used first, and below it the runtimes that it may have opened for
   * them.
   */
  private readonly plans = new Map<string, PlacedPlan>()
  private readonly runtimes = new Set<string>()
  private readonly mostProgramBytes: number
  private isDead = false

  constructor(
    { threads, nice, weightCacheBytes, timeoutMs }: WorkerSettings & { timeoutMs: number },
    private readonly log: Logger,
    private readonly onDeath: (worker: WorkerProcess, cause: object) => void,
  ) {
    this.mostProgramBytes = PROGRAMS_SHARE * weightCacheBytes
    const settings: WorkerSettings = { threads, nice, weightCacheBytes }
    this.child = fork(packagePath('dist/services/phoenix/worker/process.js'), [JSON.stringify(settings)], {
      // A worker makes few objects, so a larger young generation would only take memory.
      execArgv: ['--max-semi-space-size=1'],
      // With one arena, glibc gives the computing thread the memory that the other thread has freed.
      env: { MALLOC_ARENA_MAX: '1', ...process.env },
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    })
    this.remote = openRpc(this.serve(), {
      // A send fails only when the worker is gone, which `exit` reports.
      post: (message) => this.child.send(message, () => {}),
      listen: (receive) => this.child.on('message', receive),
    })
    this.child.on('error', (err) => this.die({ err }))
    this.child.on('exit', (status, signal) => this.die({ status, signal }))
    log.info({ workerPid: this.child.pid }, 'worker started')
    void this.watch(timeoutMs)
  }

  /** The total work of its predictions. */
  get load(): number {
    return sum(Array.from(this.jobs.values(), ({ work }) => work))
  }

  /** Opens the plan, and draws its next prediction's noise if the worker is idle. */
  prepare(plan: PlacedPlan): void {
    if (this.isDead) return
    this.remote.prepare(this.introduce(plan)).catch((error) => {
      if (!this.isDead) this.log.warn({ reason: messageOf(error) }, 'model could not be prepared')
    })
  }

  preload(preload: Preload): Promise<void> {
    return this.run({ ...preload, work: 0 }, (job) => this.remote.preload(job))
  }

  predict(prediction: Prediction, signal: AbortSignal): Promise<Uint8Array> {
    return this.run({ ...prediction, work: workOf(prediction.plan) }, async (job) => {
      const cancel = () => void this.remote.cancel.asEvent(job.id)
      let finished = false
      signal.addEventListener('abort', cancel)
      try {
        const result = await this.remote.predict(job, prediction.input, prediction.inputs)
        finished = true
        return result
      } finally {
        signal.removeEventListener('abort', cancel)
        if (signal.aborted) this.log.debug({ finished }, 'cancelled work ended')
      }
    })
  }

  dropKey(name: string): void {
    void this.remote.dropKey.asEvent(name)
  }

  /** Unloads the plans that are neither served nor running. Gives the runtimes that were closed, with their keys. */
  retain(served: readonly PlacedPlan[]): string[] {
    const kept = [...served, ...[...this.jobs.values()].map(({ plan }) => plan)]
    const withdrawn = [...this.plans.values()].filter(({ name }) => !kept.some((plan) => plan.name === name))
    const runtimes = [...this.runtimes].filter((runtime) => !kept.some((plan) => plan.runtime === runtime))
    if (withdrawn.length + runtimes.length === 0) return []
    const names = withdrawn.map(({ name }) => name)
    for (const name of names) this.plans.delete(name)
    for (const runtime of runtimes) this.runtimes.delete(runtime)
    void this.remote.withdraw.asEvent(names, runtimes)
    this.log.info({ models: [...new Set(withdrawn.map(fullName))] }, 'models unloaded')
    return runtimes
  }

  async kill(): Promise<void> {
    if (this.child.kill('SIGKILL')) await once(this.child, 'exit')
  }

  private async run<Result>(running: Running, send: (job: Job) => Promise<Result>): Promise<Result> {
    const id = ++serial
    const keys = running.keys.map(({ name, spec }) => ({ name, spec }))
    this.jobs.set(id, running)
    try {
      return await send({ id, caller: running.caller, plan: this.introduce(running.plan), keys })
    } catch (error) {
      throw running.failure ?? error
    } finally {
      this.jobs.delete(id)
    }
  }

  private serve(): ServerCalls {
    const forJob = async <T>(id: number, work: (job: Running) => Promise<T> | T): Promise<T> => {
      const job = this.jobs.get(id)
      if (!job) throw new VeilError('CANCELLED', 'The prediction has ended.')
      collectBuffers('young')
      try {
        return await work(job)
      } catch (error) {
        job.failure ??= error
        throw error
      }
    }
    return {
      openKeys: (id, names) =>
        forJob(id, (job) => {
          job.digits = job.client.readDigits(job.keys.filter(({ name }) => names.includes(name)))
        }),
      nextDigit: (id) => forJob(id, async ({ digits }) => (await digits?.next())?.value ?? undefined),
      refresh: (id, index, masked) =>
        forJob(id, ({ client }) => (client as PredictionClient).refresh(index, masked)),
      report: (id, progress) => this.jobs.get(id)?.client.report?.(progress),
    }
  }

  /** Kills the worker if it hangs. It is pinged, since it is also silent while all its predictions are paused. */
  private async watch(timeoutMs: number): Promise<void> {
    while (true) {
      await sleep(PING_INTERVAL_MS, undefined, { ref: false })
      if (this.isDead) return
      if (this.jobs.size === 0) continue
      const watchdog = setTimeout(() => {
        this.log.error({ workerPid: this.child.pid }, 'worker hung')
        this.child.kill('SIGKILL')
      }, timeoutMs)
      await this.remote.ping().catch(() => {})
      clearTimeout(watchdog)
    }
  }

  /** Sends the plan to the worker if it lacks it, and gives the name that calls use for it. */
  private introduce(plan: PlacedPlan): string {
    if (!this.plans.delete(plan.name)) void this.remote.add.asEvent(plan)
    this.plans.set(plan.name, plan)
    this.runtimes.add(plan.runtime)
    this.dropOldPlans(plan)
    return plan.name
  }

  /** Unloads idle plans that exceed the memory for programs. Their runtimes stay open, with callers' keys. */
  private dropOldPlans(newest: PlacedPlan): void {
    const busy = [newest, ...[...this.jobs.values()].map(({ plan }) => plan)].map(({ name }) => name)
    let excess = sum([...this.plans.values()].map(programBytes)) - this.mostProgramBytes
    for (const [name, plan] of this.plans) {
      if (excess <= 0) return
      if (busy.includes(name)) continue
      excess -= programBytes(plan)
      this.plans.delete(name)
      void this.remote.withdraw.asEvent([name], [])
      this.log.debug({ model: fullName(plan) }, 'idle model dropped from the worker')
    }
  }

  private die(cause: object): void {
    if (this.isDead) return
    this.isDead = true
    this.onDeath(this, { workerPid: this.child.pid, ...cause })
    const failure = new VeilError('UNAVAILABLE', 'The worker stopped; try again.')
    this.remote.$rejectPendingCalls(({ reject }) => reject(failure))
  }
}
