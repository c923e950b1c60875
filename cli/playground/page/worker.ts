// The work that would stall the page.

import { openRpc } from '../../../common/rpc.js'
import { studyFrame } from './leak.js'

const operations = { studyFrame }

export type Operations = typeof operations

openRpc(operations, {
  post: (message) => postMessage(message),
  listen: (receive) => addEventListener('message', ({ data }) => receive(data)),
})
