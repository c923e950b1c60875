import { Command } from 'commander'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { isRegression } from '../../common/models/description.js'
import { UNGUARDED } from '../../common/models/guard.js'
import { formatRadius } from '../../compiler/summary/numbers.js'
import type { CspsDescription, ModelDescription, PhoenixDescription } from '../../sdk/index.js'
import { NORMS } from '../answers.js'
import { addClientFlags, type ClientFlags, withClient } from '../client.js'
import { formatBytes, note, print, printTable } from '../terminal.js'

export function modelsCommand(): Command {
  const command = new Command('models')
    .description('list the models that a server has')
    .option('--json', 'print each full description as one JSON object')
  return addClientFlags(command).action((flags: ClientFlags & { json?: boolean }) =>
    withClient(flags, async (client) => {
      const models = await client.models()
      if (models.length === 0) note('The server has no models that this caller may use.')
      else if (flags.json) for (const model of models) print(JSON.stringify(model))
      else printTable([['NAME', 'VERSION', 'SCHEME', 'INPUT', 'CLASSES', 'DETAILS'], ...models.map(rowOf)])
      for (const model of models) {
        if (model.scheme === 'phoenix' && model.isUnguarded)
          note(`Warning: ${model.name}, version ${model.version}. ${UNGUARDED}`)
      }
    }),
  )
}

function rowOf(model: ModelDescription): string[] {
  const details = model.scheme === 'phoenix' ? phoenixDetails(model) : cspsDetails(model)
  return [
    model.name,
    model.version,
    model.scheme,
    model.input.encoder ? `${model.input.encoder.kind}, with an encoder` : model.input.shape.join('×'),
    `${model.labels.length || ''}`,
    details,
  ]
}

function phoenixDetails(model: PhoenixDescription): string {
  const { encryption, plan, plans } = model
  const keys = formatBytes(keySetBytes(encryption, encryption.keys))
  const others = plans.filter((each) => each !== plan).map((each) => ` or ${each}`)
  return `${answerOf(model)}; plan ${plan} (${keys} of keys)${others.join('')}`
}

function answerOf(model: PhoenixDescription): string {
  const { certificate, multiLabel, revealsClass } = model
  if (!certificate)
    return `gives ${isRegression(model) ? 'values' : multiLabel ? 'tags' : revealsClass ? 'the class' : 'scores'}`
  const { noise, radius, alpha } = certificate
  const what = noise.guarantee === 'fairness' ? 'fairness' : NORMS[noise.guarantee]
  return `certifies ${what} radius ${formatRadius(radius)}, wrongly with chance at most ${alpha}`
}

function cspsDetails({ binding, audit }: CspsDescription): string {
  if (!audit) return `${binding} binding; what it leaks has not been audited`
  const percent = (share: number) => `${(100 * share).toFixed(1)}%`
  return `${binding} binding; the best attack by a server names ${percent(audit.accuracy)} of inputs, and guessing ${percent(audit.chance)}`
}
