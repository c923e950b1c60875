import { fork } from 'node:child_process'
import { expect, test } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { scoresModel } from '../support/models.js'
import { atEnd, eventually, modelsFolder, newClient, startServer } from '../support/server.js'

test('a worker whose server dies while it is loading does not outlive it', async () => {
  const settings = { threads: 1, nice: 0 }
  const worker = fork(packagePath('dist/services/phoenix/worker/process.js'), [JSON.stringify(settings)], {
    execArgv: [],
  })
  atEnd(() => void worker.kill('SIGKILL'))
  worker.disconnect()
  expect(await eventually(() => worker.signalCode)).toBe('SIGKILL')
})

test('a worker with no room drops idle models, and serves each again with the keys that it has', async () => {
  const gains = [1, 2, 3]
  const models = await Promise.all(gains.map((gain) => scoresModel({ name: `times-${gain}`, gain })))
  const server = await startServer(await modelsFolder(...models), { flags: ['--weight-cache-mb', '0'] })
  const client = await newClient(server.address)
  const firstScoreOf = async (gain) =>
    (await (await client.phoenix(`times-${gain}`)).predict([1, 0, 0, 0])).scores[0]
  const expected = gains.map((gain) => expect.closeTo(gain, 2))
  const inTurn = []
  for (const gain of gains) inTurn.push(await firstScoreOf(gain))
  expect(inTurn).toEqual(expected)
  expect(await Promise.all(gains.map(firstScoreOf))).toEqual(expected)
  const dropped = server.log.filter(({ msg }) => msg === 'idle model dropped from the worker')
  expect(dropped.length).toBeGreaterThanOrEqual(2)
  expect(server.log.filter(({ level }) => ['warn', 'error'].includes(level) || level >= 40)).toEqual([])
})
