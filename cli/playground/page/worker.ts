// The work that would stall the page.

import { createBirpc } from 'birpc'
import { studyFrame } from './leak.js'

const operations = { studyFrame }

export type Operations = typeof operations

createBirpc(operations, {
  post: (message) => postMessage(message),
  on: (receive) => addEventListener('message', ({ data }) => receive(data)),
})
