// Veil as users run it: a server and an app, in processes of their own, over gRPC on loopback.

import { encodeRow } from '../../../common/models/columns.js'
import type { PlanName } from '../../../common/models/description.js'
import { planCost } from '../../../common/models/traffic.js'
import { classOf } from '../../../common/models/verdict.js'
import { planOf } from '../../../engine/model/model.js'
import { simulatedRunner } from '../../../evaluation/runners.js'
import { Contender as Deployment } from '../../phoenix/contender.js'
import type { Contender } from './contender.js'
import type { Subject } from './subject.js'

export async function startVeil(
  { model, modelDirectory, tests, folder }: Subject,
  name: PlanName,
): Promise<Contender> {
  const plan = planOf(model, name)
  const { description } = plan
  const deployment = await Deployment.open({ modelDirectory, description, folder: `${folder}/${name}` })
  const server = await deployment.startServer()
  const app = await deployment.startApp(server.address)
  return {
    description: `Veil, ${name}`,
    keyBytes: planCost(description).keyBytes,
    pids: [server.pid, app.pid],
    async predict(input) {
      const { seconds, bytesSent, bytesReceived, rounds, ...answer } = await app.calls.predict(input)
      return { class: answer.class as number, seconds, bytes: bytesSent + bytesReceived, rounds }
    },
    async simulate() {
      const runner = simulatedRunner(plan)
      return tests.map((input) => {
        const slots = runner.slots(encodeRow(description.input, input))
        return classOf(description.result.slots.map((slot) => slots[slot]))
      })
    },
    close: () => deployment.stop(),
  }
}
