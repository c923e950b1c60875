// A camera of 30 frames a second, a real server, and a link of 2 Mbit/s and 100 ms between them.

import { beforeAll, expect, test } from 'vitest'
import { film } from '../../bench/csps/camera.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { newFolder, startServer } from '../support/server.js'

const digits = doublingModel('digits', { shape: [1, 28, 28] })
/** Five times what the link carries. */
const photos = doublingModel('photos', { shape: [3, 84, 84] })

let server

beforeAll(async () => {
  server = await startServer(saveCspsModels(newFolder(), digits, photos))
})

/** Gives the frames that were answered, which must be right. */
async function answersTo({ description: { name }, head, input }, scene) {
  const shots = await film({ address: server.address, name, head }, [0, 1, 2, 3].map(input), scene)
  expect(shots).toHaveLength(30 * scene.seconds)
  for (const [frame, shot] of shots.entries()) {
    expect([shot.status, shot.class]).toBeOneOf([
      ['predicted', frame % 4],
      ['dropped', null],
    ])
  }
  return shots.filter(({ status }) => status === 'predicted')
}

const cutOf = (kind) => ({ kind, from: 1, to: 6 })
/** The frames that no answer could reach within a second. */
const isLost = ({ at }) => at > 1.5 && at < 4.5

test.concurrent.each(['stall', 'reset'])(
  'a %s of 5 s costs a live stream its frames, and answers resume',
  async (kind) => {
    const answers = await answersTo(digits, { method: 'predictLive', seconds: 11, cut: cutOf(kind) })
    expect(answers.filter(isLost)).toEqual([])
    expect(answers.some(({ at }) => at > 6)).toBe(true)
  },
)

test.concurrent('an ordinary stream answers those frames, late', async () => {
  const answers = await answersTo(digits, { method: 'predictStream', seconds: 7, cut: cutOf('stall') })
  expect(answers).toHaveLength(210)
})

test.concurrent('a camera that outruns its link still gets answers to its newest frames', async () => {
  const answers = await answersTo(photos, { method: 'predictLive', seconds: 8 })
  expect(answers.some(({ at }) => at > 5)).toBe(true)
})
