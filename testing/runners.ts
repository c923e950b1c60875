// Stand-ins for the workers behind the real services. Each answer comes from its model's script.

import { once } from 'node:events'
import { VeilError } from '../common/errors.js'
import type { FrameRunner } from '../services/csps/service.js'
import type { ServedPlan } from '../services/models/catalog.js'
import type { PredictionRunner } from '../services/phoenix/service.js'
import { replyOf } from './csps.js'
import type { Step } from './model.js'
import { resultOf } from './phoenix.js'

type NextStep = (modelName: string) => Step

async function untilAborted(signal: AbortSignal): Promise<never> {
  if (!signal.aborted) await once(signal, 'abort')
  throw signal.reason
}

export function scriptedPredictor(nextStep: NextStep): PredictionRunner<ServedPlan> {
  return {
    async run({ signal }, { plan: { description }, stream, client }) {
      await stream.receiveInput()
      const step = nextStep(description.name)
      if (step.kind === 'failure') throw step.error
      client.report({ stage: 'computing', fraction: 0 })
      return step.kind === 'silence' ? untilAborted(signal) : resultOf(description, step)
    },
  }
}

/** A stream's replies leave in order, so frames that hang fail as soon as a later one of their stream has an answer. */
export function scriptedFrameRunner(nextStep: NextStep): FrameRunner {
  const hanging = new WeakMap<AbortSignal, Hang>()
  return {
    // However many frames hang, the stream is still read.
    workers: Number.POSITIVE_INFINITY,
    async run({ description }, _tensor, callEnded) {
      const step = nextStep(description.name)
      if (step.kind === 'silence') {
        const hang = hanging.get(callEnded) ?? newHang(callEnded)
        hanging.set(callEnded, hang)
        return hang.failed
      }
      hanging.get(callEnded)?.end()
      hanging.delete(callEnded)
      if (step.kind === 'failure') throw step.error
      return replyOf(description, step.kind === 'class' ? step.class : 0)
    },
  }
}

interface Hang {
  /** Rejects when the call ends, or on `end`. */
  readonly failed: Promise<never>
  end(): void
}

function newHang(callEnded: AbortSignal): Hang {
  const ended = new AbortController()
  return {
    failed: untilAborted(AbortSignal.any([callEnded, ended.signal])),
    end: () =>
      ended.abort(new VeilError('DEADLINE_EXCEEDED', 'The test server was told to hang on this frame.')),
  }
}
