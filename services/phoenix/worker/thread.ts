// The thread that computes. Any number of jobs take turns on it.

import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { openRpc } from '../../../common/rpc.js'
import type { LoadedKey, Predictor } from '../../../engine/runtime/runtime.js'
import { collectBuffers } from '../../garbage.js'
import { LoadedKeys } from './loaded-keys.js'
import { Plans } from './plans.js'
import type { Job, ServerCalls, WorkerCalls, WorkerSettings } from './protocol.js'
import { Run } from './run.js'
import { TimeSlicer } from './time-slicer.js'

const port = parentPort as MessagePort
const plans = new Plans(workerData as WorkerSettings)
const keys = new LoadedKeys()
const slicer = new TimeSlicer()
const cancellations = new Map<number, AbortController>()

async function withKeys<Result>(
  job: Job,
  use: (run: Run, predictor: Predictor, loaded: LoadedKey[]) => Promise<Result>,
): Promise<Result> {
  const cancellation = new AbortController()
  const { signal } = cancellation
  cancellations.set(job.id, cancellation)
  try {
    const { plan, runtime, predictor } = await plans.open(job.plan)
    const run = new Run(job, server, slicer, signal)
    const loaded = await keys.get(job.keys, plan.runtime, (lacking) => run.loadKeys(runtime, lacking), signal)
    return await use(run, predictor, loaded)
  } finally {
    cancellations.delete(job.id)
  }
}

const server = openRpc<ServerCalls, WorkerCalls>(
  {
    add(plan) {
      plans.add(plan)
      setImmediate(collectBuffers, 'all')
    },
    withdraw(names, runtimes) {
      keys.dropAllOf(runtimes)
      return plans.withdraw(names, runtimes)
    },
    dropKey: (name) => keys.drop(name),
    async prepare(name) {
      const { predictor } = await plans.open(name)
      if (slicer.isIdle) predictor.prepare()
    },
    preload: (job) =>
      withKeys(job, async (run, predictor) => {
        await run.encodeWeights(predictor)
        if (slicer.isIdle) predictor.prepare()
      }),
    predict: (job, input, inputs) =>
      withKeys(job, (run, predictor, loaded) => run.predict(predictor, loaded, input, inputs)),
    cancel: (job) => cancellations.get(job)?.abort(),
    ping() {},
  },
  { post: (message) => port.postMessage(message), listen: (receive) => port.on('message', receive) },
)
