// Many rows at once, and then ten times as many, which should take ten times as long in the same memory.

import { formatBytes } from '../../../cli/terminal.js'
import { encodeRow } from '../../../common/models/columns.js'
import { classOf } from '../../../common/models/verdict.js'
import { PlainNetwork } from '../../../compiler/graph/network.js'
import { memoryOf } from '../memory.js'
import type { Part } from '../part.js'
import { againstFirst, inTurn, timed } from '../turns.js'

const REPEATS = 10
const WARM_UP_ROWS = 64

export const bulk: Part = async ({ model, contenders, rows }) => {
  const servers = await inTurn(contenders, (contender) => contender.startServer())
  const apps = await inTurn(contenders, (contender, side) => contender.startApp(servers[side].address))
  const score = (side: number, repeats: number) =>
    timed(() => apps[side].calls.score(rows, repeats)).then(async (scored) => ({
      ...scored,
      peaks: await inTurn([apps[side], servers[side]], async ({ pid }) => (await memoryOf(pid)).peak),
    }))
  await inTurn(apps, ({ calls }) => calls.score(rows.slice(0, WARM_UP_ROWS), 1))
  const once = await inTurn(apps, (_, side) => score(side, 1))
  const often = await inTurn(apps, (_, side) => score(side, REPEATS))

  const original = new PlainNetwork(model.original)
  const classes = rows.map((row) => classOf(original.logits(encodeRow(model.description.input, row))))
  return {
    [`${rows.length} rows`]: againstFirst(once.map((run) => [run])),
    'bytes for each': once.map(({ bytes }) => formatBytes(bytes / rows.length)),
    "with the original's class": once.map((run) =>
      String(classes.filter((expected, row) => run.classes[row] === expected).length),
    ),
    'client and server peak': once.map(({ peaks }) => peaks.map(formatBytes).join(', ')),
    [`${REPEATS} times the rows, times as long`]: often.map((run, side) =>
      (run.seconds / once[side].seconds).toFixed(1),
    ),
    '… client and server peak': often.map(({ peaks }) => peaks.map(formatBytes).join(', ')),
  }
}
