// Veil as users run it: a server and an app, in processes of their own, over gRPC.

import { VeilError } from '../../../common/errors.js'
import { orOutOfRange } from '../../../common/models/guard.js'
import { readScores } from '../../../common/models/verdict.js'
import { loopsOf } from '../../../engine/evaluators/select.js'
import { planOf } from '../../../engine/model/model.js'
import { simulatedRunner } from '../../../evaluation/runners.js'
import type { Scores } from '../../../sdk/index.js'
import { Contender as Deployment, type Server } from '../../phoenix/contender.js'
import { familyOf } from '../../phoenix/memory.js'
import { timed } from '../../phoenix/turns.js'
import type { Contender } from './contender.js'
import type { Subject } from './subject.js'

export async function startVeil({ model, modelDirectory, folder, tests }: Subject): Promise<Contender> {
  const plan = planOf(model, 'light')
  const { description } = plan
  const deployment = await Deployment.open({ modelDirectory, description, folder: `${folder}/veil` })
  let server: Server | undefined
  return {
    description: 'Veil',
    warmsUp: true,
    async connect(link) {
      server ??= await deployment.startServer()
      const address = await link.reach(server.address, 'client')
      const { seconds, pid, calls, stop } = await timed(() => deployment.startApp(address))
      return {
        setUpSeconds: seconds,
        pids: [pid, ...(await familyOf(server.pid))],
        predict: async ({ raw }) => ((await calls.predict(raw)) as Scores).scores,
        close: stop,
      }
    },
    async simulate() {
      const runner = simulatedRunner(plan, await loopsOf('native'))
      return tests.map(({ encoded }) => {
        const answer = orOutOfRange(() => readScores(description, runner.slots(encoded)))
        return answer instanceof VeilError ? undefined : answer.scores
      })
    },
    close: () => deployment.stop(),
  }
}
