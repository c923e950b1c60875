// Real encryption against exact arithmetic and `simulated`, on the same noise. Half of the inputs are the data's
// first, and half are those whose votes come closest to the threshold, where approximation shows.

import { parseArgs } from 'node:util'
import { readExamples } from '../cli/files/labelled.js'
import type { PlanName } from '../common/models/description.js'
import { exactVote } from '../compiler/graph/exact.js'
import { PlainNetwork } from '../compiler/graph/network.js'
import { loadCompiledModel } from '../compiler/store/load.js'
import { planOf } from '../engine/model/model.js'
import { seededDraws } from '../engine/smoothing.js'
import type { Example } from '../evaluation/judge.js'
import { evaluatePhoenix } from '../evaluation/phoenix.js'

const { values, positionals } = parseArgs({ allowPositionals: true, options: { plan: { type: 'string' } } })
const [directory, data, count = '100'] = positionals
if (!data) throw new Error('Usage: node dist/bench/close-calls.js MODEL_DIR DATA [COUNT] [--plan NAME]')
const model = await loadCompiledModel(directory)
const { description } = planOf(model, values.plan as PlanName | undefined)
const { certificate, plan } = description
if (!certificate) throw new Error('The model gives no certificate.')

const network = new PlainNetwork(model.network)
const { preselection, voting } = seededDraws(certificate, network.inputs, 'close calls')
const draws = { preselection: [...preselection], voting: [...voting] }
const examples: (Example & { distance: number })[] = []
for await (const example of readExamples(data, description)) {
  const { votes } = exactVote(network, example.input, draws)
  examples.push({ ...example, distance: Math.abs(votes - certificate.votesNeeded + 0.5) })
}
const half = Number(count) / 2
const closest = examples.slice(half).sort((a, b) => a.distance - b.distance)
const chosen = [...examples.slice(0, half), ...closest.slice(0, half)]
const { figures } = await evaluatePhoenix(model, chosen, { backend: 'encrypted', plan })
console.log(JSON.stringify({ plan, ...figures }))
