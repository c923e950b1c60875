import { Command } from 'commander'
import { keySetBytes } from '../../common/ckks/sizes.js'
import { isRegression } from '../../common/models/description.js'
import { UNGUARDED } from '../../common/models/guard.js'
import { formatRadius } from '../../compiler/summary/numbers.js'
import type { CspsDescription, ModelDescription, PhoenixDescription } from '../../sdk/index.js'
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
    model.input.encoder ? `${model.input.encoder.kind}, by its encoder` : model.input.shape.join('×'),
    `${model.labels.length}`,
    details,
  ]
}

function phoenixDetails(model: PhoenixDescription): string {
  const { certificate, encryption, plan, plans, multiLabel } = model
  const answer = certificate
    ? `${certificate.noise.guarantee} radius ${formatRadius(certificate.radius)} at α ${certificate.alpha}`
    : `${isRegression(model) ? 'values' : multiLabel ? 'tags' : model.revealsClass ? 'class' : 'scores'}, no certificate`
  const keys = `${formatBytes(keySetBytes(encryption, encryption.keys))} of keys on ${plan}`
  return `${answer}; plans ${plans.join(', ')}; ${keys}, with ${plan === 'light' ? 'one' : 'no'} further assumption`
}

function cspsDetails({ binding, audit }: CspsDescription): string {
  if (!audit) return `${binding} binding; leak not audited`
  const percent = (share: number) => `${(100 * share).toFixed(1)}%`
  return `${binding} binding; best attack ${percent(audit.accuracy)} (${audit.attack}), chance ${percent(audit.chance)}`
}
