import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { VeilError } from '../../common/errors.js'
import { runRows } from '../../proxy/run.js'
import { batchesOf } from '../../sdk/phoenix/batches.js'

const { signal } = new AbortController()
const describe = () => ({ scheme: 'phoenix', bulk: { upload: { rows: 3 } } })

test('a row that is slow to read does not change what shares a call', async () => {
  async function* run(inputs) {
    for await (const batch of batchesOf(
      inputs,
      () => 3,
      async (input) => input,
    ))
      yield* batch.map(() => ({ status: 'predicted', company: batch.length }))
  }
  const rows = { count: 5, read: (row) => sleep(row === 1 ? 250 : 0, [row]) }
  expect((await runRows({ describe, run }, rows, signal)).map(({ company }) => company)).toEqual([
    3, 3, 3, 2, 2,
  ])
})

test('an answer that comes after a refusal is kept', async () => {
  async function* run() {
    yield { status: 'error', code: 'RESOURCE_EXHAUSTED', message: 'Spent.' }
    yield { status: 'predicted' }
    throw new VeilError('RESOURCE_EXHAUSTED', 'Spent.')
  }
  const results = await runRows({ describe, run }, { count: 3, read: () => [] }, signal)
  expect(results.map(({ status }) => status)).toEqual(['error', 'predicted', 'error'])
})
