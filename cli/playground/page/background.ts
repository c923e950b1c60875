import { openRpc } from '../../../common/rpc.js'
import type { Operations } from './worker.js'

declare const trustedTypes: { createPolicy(name: string, rules: object): void } | undefined

// Lets workers start, the SDK's too, from the addresses that `worker-src` allows. Markup stays refused.
if (typeof trustedTypes === 'object') trustedTypes.createPolicy('default', { createScriptURL: String })

const worker = new Worker('/page/worker.js', { type: 'module' })

export const background = openRpc<Operations>(
  {},
  {
    post: (message) => worker.postMessage(message),
    listen: (receive) => worker.addEventListener('message', ({ data }) => receive(data)),
  },
)
