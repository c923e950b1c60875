// Encodes a compiled model as the files that `engine/model/` reads.

import { isDeepStrictEqual } from 'node:util'
import {
  DESCRIPTION_FILE,
  type PhoenixDescription,
  type PlanName,
  protocolOf,
} from '../../common/models/description.js'
import { formatNeededBy } from '../../common/models/format.js'
import { type Packed, packArrays } from '../../engine/model/arrays.js'
import { versionOf } from '../../engine/model/folder.js'
import { ARRAYS_FILE, digestOf, PROGRAMS_FILE } from '../../engine/model/format-2.js'
import { type Plan, programsOf, withBulk } from '../../engine/model/model.js'
import { activationsOf } from '../graph/graph.js'
import { type CompiledModel, compiledModel } from './model.js'
import { networkToStored } from './stored-network.js'

export type ModelFiles = ReadonlyMap<string, string | Uint8Array>

/**
 * Caches the last packing: a model is packed for its version and again to be written, and a large one takes many
 * seconds.
 */
const latest = new WeakMap<CompiledModel['network'], Packed>()

/** The model with the version that its files give. Any change to a model must go through this. */
export function versioned(model: CompiledModel): CompiledModel {
  const { terms, files } = contentsOf(model)
  const version = versionOf(digestOf(terms, [...files.values()]))
  const names = model.plans.map(({ description }) => description.plan)
  const identity = { version, plans: names, formatVersion: formatOf(model.plans) }
  const plans = model.plans.map((plan) =>
    withBulk({ ...plan, description: { ...plan.description, ...identity } }, plan.bulk),
  )
  return compiledModel(model, plans)
}

export function encodeModel(model: CompiledModel): ModelFiles {
  const { name, version, createdAt } = model.description
  const { terms, files } = contentsOf(model)
  return new Map([
    [DESCRIPTION_FILE, `${JSON.stringify({ name, version, createdAt, ...terms })}\n`],
    ...files,
  ])
}

/** The earliest format that can hold every plan, so that as many servers and clients as possible can read the model. */
function formatOf(plans: readonly Plan[]): PhoenixDescription['formatVersion'] {
  const needs3 = ({ description, program }: Plan): boolean =>
    Boolean(program.results) ||
    program.constants.some(({ kind }) => kind === 'table' || kind === 'blocks') ||
    formatNeededBy(description) === 3
  return programsOf(plans).some(needs3) ? 3 : 2
}

function programOf({ program, range, bulk }: Plan): object {
  return { ...program, range, bulk: bulk && programOf(bulk) }
}

function contentsOf({ description, plans, original, network }: CompiledModel): {
  terms: object
  files: ModelFiles
} {
  const distinct: { names: PlanName[]; terms: object; plan: Plan }[] = []
  for (const plan of plans) {
    const { plan: name, bulk } = plan.description
    const terms = { ...protocolOf(plan.description), bulk }
    const twin = distinct.find((each) =>
      isDeepStrictEqual([each.terms, each.plan.program], [terms, plan.program]),
    )
    if (twin) twin.names.push(name)
    else distinct.push({ names: [name], terms, plan })
  }

  const content = {
    original: networkToStored(original),
    network: networkToStored(network),
    programs: distinct.map(({ plan }) => programOf(plan)),
    ...(activationsOf(original, 'formula').length > 0 && !description.isUnguarded && { checksRanges: true }),
  }
  const packed = packArrays(content, latest.get(network))
  latest.set(network, packed)
  const { json, arrays } = packed
  const { scheme, labels, input, certificate, ending, link, multiLabel, revealsClass } = description
  return {
    terms: {
      formatVersion: formatOf(plans),
      scheme,
      labels,
      input,
      certificate,
      ending,
      link,
      multiLabel,
      revealsClass,
      plans: distinct.map(({ names, terms }) => ({ names, ...terms })),
    },
    files: new Map<string, string | Uint8Array>([
      [PROGRAMS_FILE, `${json}\n`],
      [ARRAYS_FILE, arrays],
    ]),
  }
}
