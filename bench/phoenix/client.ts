// An app, in a process of its own so that its memory and its start are the SDK's alone.

import { connect, type PhoenixModel, type Progress, type Scores, type Verdict } from 'veil-inference/sdk'
import type { PlanName } from '../../common/models/description.js'
import { openRpc } from '../../common/rpc.js'

export interface ClientSettings {
  readonly address: string
  readonly keyDir: string
  readonly model: string
  readonly plan: PlanName
  /** The path of the model's encoder, if it has one. */
  readonly encoder?: string
}

export type ClientCalls = typeof calls

const { address, keyDir, model: name, plan, encoder }: ClientSettings = JSON.parse(process.argv[2])
let token: string
let model: PhoenixModel
const connecting = connect(address, { keyDir, token: async () => token })

// One app can stand for many callers: the server stores and loads each one's keys apart, whoever made them.
const calls = {
  /** Makes and uploads whatever keys the caller lacks. */
  async open(caller: string): Promise<void> {
    token = caller
    model = await (await connecting).phoenix(name, { plan, encoder })
  },
  predict(input: Float32Array | string, caller = token): Promise<Scores | Verdict> {
    token = caller
    return model.predict(input)
  },
  /** Follows a prediction's progress, and cancels it at this share of its work, if it gets there. */
  async follow(
    input: Float32Array,
    cancelAt: number,
  ): Promise<{ longestSilence: number; isCancelled: boolean }> {
    const cancellation = new AbortController()
    let [heardAt, longestSilence] = [performance.now(), 0]
    const onProgress = ({ stage, fraction }: Progress): void => {
      longestSilence = Math.max(longestSilence, (performance.now() - heardAt) / 1000)
      heardAt = performance.now()
      if (stage === 'computing' && fraction >= cancelAt) cancellation.abort()
    }
    await model.predict(input, { onProgress, signal: cancellation.signal }).catch((error) => {
      if (!cancellation.signal.aborted) throw error
    })
    return { longestSilence, isCancelled: cancellation.signal.aborted }
  },
  /** Goes through the rows `repeats` times. Gives their classes, and the bytes both ways. */
  async score(
    rows: readonly Float32Array[],
    repeats: number,
  ): Promise<{ classes: (number | null)[]; bytes: number }> {
    const inputs = Array.from({ length: repeats }, () => rows).flat()
    const classes: (number | null)[] = []
    let [count, bytes] = [0, 0]
    for await (const answer of model.predictStream(inputs)) {
      classes[count++ % rows.length] = answer.class
      bytes += answer.bytesSent + answer.bytesReceived
    }
    return { classes, bytes }
  },
}

openRpc(calls, {
  post: (message) => process.send?.(message),
  listen: (receive) => process.on('message', receive),
})
process.on('disconnect', () => process.exit())
