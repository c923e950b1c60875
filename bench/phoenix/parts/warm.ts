// From SDK to verdict, once both sides have their keys in memory.

import { formatBytes } from '../../../cli/terminal.js'
import { planCost } from '../../../common/models/traffic.js'
import { duration, median, spread } from '../../report.js'
import { checkCertificates } from '../certificates.js'
import { memoryOf } from '../memory.js'
import type { Part } from '../part.js'
import { againstFirst, inTurn, race } from '../turns.js'

export const warm: Part = async ({ model, contenders, inputs }) => {
  const servers = await inTurn(contenders, (contender) => contender.startServer())
  const apps = await inTurn(contenders, (contender, side) => contender.startApp(servers[side].address))
  const answers = await race(apps, inputs)
  const firsts = answers.warm.map(([first]) => first)
  return {
    'warm prediction': againstFirst(answers.warm),
    'first prediction after a server start': answers.cold.map(({ seconds }) => duration(seconds)),
    sent: firsts.map(({ bytesSent }) => formatBytes(bytesSent)),
    received: firsts.map(({ bytesReceived }) => formatBytes(bytesReceived)),
    'both ways': firsts.map(({ bytesSent, bytesReceived }) => formatBytes(bytesSent + bytesReceived)),
    rounds: firsts.map(({ rounds }) => String(rounds)),
    keys: contenders.map(({ entry }) => formatBytes(planCost(entry.description).keyBytes)),
    'server peak': await inTurn(servers, async ({ pid }) => formatBytes((await memoryOf(pid)).peak)),
    'certified, and falsely so': answers.warm.map((each) => checkCertificates(model, inputs, each)),
  }
}

/** Each contender against itself on a server with other flags, and how many times as long that takes. */
export function handicapped(heading: string, flags: readonly string[], mostInputs = Infinity): Part {
  return async ({ contenders, inputs }) => {
    const cells = await inTurn(contenders, async (contender) => {
      const servers = await inTurn([[], flags], (each) => contender.startServer(...each))
      const apps = await inTurn(servers, ({ address }) => contender.startApp(address))
      const [usual, slowed] = (await race(apps, inputs.slice(0, mostInputs))).warm
      const { peak } = await memoryOf(servers[1].pid)
      await contender.stop()
      const ratios = slowed.map(({ seconds }, turn) => seconds / usual[turn].seconds)
      const seconds = median(slowed.map((answer) => answer.seconds))
      return { time: `${duration(seconds)}, ${spread(ratios)} as long`, peak: formatBytes(peak) }
    })
    return {
      [`warm prediction ${heading}`]: cells.map(({ time }) => time),
      [`server peak ${heading}`]: cells.map(({ peak }) => peak),
    }
  }
}
