// An app, in a process of its own so that its memory and its start are the SDK's alone.

import { createBirpc } from 'birpc'
import type { PlanName } from '../../common/models/description.js'
import type { PhoenixModel, Scores, Verdict } from '../../sdk/index.js'
import { moduleOf } from '../release.js'

export interface ClientSettings {
  /** Of the Veil whose SDK it uses. */
  readonly root: string
  readonly address: string
  readonly keyDir: string
  readonly model: string
  readonly plan?: PlanName
}

export type ClientCalls = typeof calls

const { root, address, keyDir, model: name, plan }: ClientSettings = JSON.parse(process.argv[2])
let token: string
let model: PhoenixModel
const connecting = moduleOf(root, 'sdk/index.js').connect(address, { keyDir, token: async () => token })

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
}

createBirpc(calls, { post: (message) => process.send?.(message), on: (take) => process.on('message', take) })
process.on('disconnect', () => process.exit())
