// An app, in a process of its own so that its memory and its start are the SDK's alone.

import { connect, type PhoenixModel, type Scores, type Verdict } from 'veil-inference/sdk'
import type { PlanName } from '../../common/models/description.js'
import { openRpc } from '../../common/rpc.js'

export interface ClientSettings {
  readonly address: string
  readonly keyDir: string
  readonly model: string
  readonly plan: PlanName
}

export type ClientCalls = typeof calls

const { address, keyDir, model: name, plan }: ClientSettings = JSON.parse(process.argv[2])
let token: string
let model: PhoenixModel
const connecting = connect(address, { keyDir, token: async () => token })

// One app can stand for many callers: the server stores and loads each one's keys apart, whoever made them.
const calls = {
  /** Makes and uploads whatever keys the caller lacks. */
  async open(caller: string): Promise<void> {
    token = caller
    model = await (await connecting).phoenix(name, { plan })
  },
  predict(input: Float32Array, caller = token): Promise<Scores | Verdict> {
    token = caller
    return model.predict(input)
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
