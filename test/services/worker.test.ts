import { fork } from 'node:child_process'
import { expect, test } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { atEnd, eventually } from '../support/server.js'

test('a worker whose server dies while it is loading does not outlive it', async () => {
  const settings = { threads: 1, nice: 0 }
  const worker = fork(packagePath('dist/services/phoenix/worker/process.js'), [JSON.stringify(settings)], {
    execArgv: [],
  })
  atEnd(() => void worker.kill('SIGKILL'))
  worker.disconnect()
  expect(await eventually(() => worker.signalCode)).toBe('SIGKILL')
})
