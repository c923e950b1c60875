// Model descriptions to protobuf messages and back, so that generated types stay at the edge.

import type { KeySpec } from '../ckks/keys.js'
import { messageOf, VeilError } from '../errors.js'
import type { Bulk, Bulk__Output } from '../generated/veil/v1/Bulk.js'
import type { Certificate, Certificate__Output } from '../generated/veil/v1/Certificate.js'
import type { Column__Output } from '../generated/veil/v1/Column.js'
import type { Ending__Output, Ending as EndingMessage } from '../generated/veil/v1/Ending.js'
import type { KeySpec__Output, KeySpec as KeySpecMessage } from '../generated/veil/v1/KeySpec.js'
import type {
  ModelDescription as DescriptionMessage,
  ModelDescription__Output,
} from '../generated/veil/v1/ModelDescription.js'
import type { ModelRef } from '../generated/veil/v1/ModelRef.js'
import {
  type CertificateSettings,
  type Ending,
  LINKS,
  MAX_INPUT_VALUES,
  MAX_PACKED_SLOTS,
  type ModelDescription,
  type PhoenixDescription,
  type Protocol,
  parseDescription,
} from '../models/description.js'
import { isLong } from '../models/format.js'
import { fromRuns, toIndexRuns, toValueRuns, type ValueRuns } from '../models/runs.js'

function toEnum<Prefix extends string, Name extends string>(prefix: Prefix, name: Name) {
  return `${prefix}_${name.toUpperCase()}` as `${Prefix}_${Uppercase<Name>}`
}

/** A value that this version does not know arrives as a number, and the schema then refuses it. */
function fromEnum(value: string | number): string | undefined {
  return String(value).split('_').at(-1)?.toLowerCase()
}

export function keysToWire(keys: readonly KeySpec[]): KeySpecMessage[] {
  return keys.map((key) => ({ ...key, kind: toEnum('KEY_KIND', key.kind) }))
}

/** The result is unchecked: parse it with `keySpecs`. */
export function keysFromWire(keys: readonly KeySpec__Output[]): unknown {
  return keys.map((key) => ({ ...key, kind: fromEnum(key.kind), specialPrimes: key.specialPrimes || 1 }))
}

export function certificateToWire(certificate: CertificateSettings | undefined): Certificate | undefined {
  if (!certificate) return undefined
  const { noise, argmax, ...numbers } = certificate
  return { ...numbers, [noise.guarantee]: noise, argmax: toEnum('ARGMAX', argmax) }
}

/** The result is unchecked: parse it, or compare it with one that was. */
export function certificateFromWire(message: Certificate__Output | null): unknown {
  if (!message) return undefined
  const { noise, l2, l1, fairness, argmax, violation, drawnByClient, ...numbers } = message
  return {
    ...numbers,
    ...(violation && { violation }),
    ...(drawnByClient && { drawnByClient }),
    noise: { guarantee: noise, ...(l2 ?? l1 ?? fairness) },
    argmax: fromEnum(argmax),
  }
}

export function modelRef({ name, version, plan, upload }: PhoenixDescription): ModelRef {
  return { name, version, plan, ...(upload.rows > 1 && { bulk: true }) }
}

/** Gives a message's field for a list: `name` if the list is short, and otherwise `nameRuns`, run-length encoded. */
function listToWire(name: string, list: number[], toRuns: (list: number[]) => object = toValueRuns): object {
  return isLong(list) ? { [`${name}Runs`]: toRuns(list) } : { [name]: list }
}

function valuesFromWire(
  list: number[] | undefined,
  runs: ValueRuns | null | undefined,
): number[] | undefined {
  return runs ? fromRuns(runs, MAX_INPUT_VALUES) : list
}

function columnFromWire({ isExact, transforms, ...column }: Column__Output): object {
  return { ...column, ...(isExact && { isExact }), ...(transforms.length > 0 && { transforms }) }
}

function protocolToWire({ encryption, upload, refreshes, refreshCuts, packing, result }: Protocol): Bulk {
  const { slotFeatures, offset, gain, ...terms } = packing
  return {
    encryption: { ...encryption, keys: keysToWire(encryption.keys) },
    upload,
    refreshes: refreshes.map((primes) => ({ primes })),
    refreshCuts,
    packing: {
      ...terms,
      ...listToWire('slotFeatures', slotFeatures, toIndexRuns),
      ...listToWire('offset', offset),
      ...listToWire('gain', gain),
    },
    result,
  }
}

function protocolFromWire(message: Bulk__Output): object {
  const { encryption, upload, refreshes, refreshCuts, packing, result } = message
  const { limit, period, ciphertexts, guard, ...layout } = result ?? {}
  return {
    encryption: { ...encryption, keys: keysFromWire(encryption?.keys ?? []) },
    upload: { ...upload, rows: upload?.rows || 1, ciphertexts: upload?.ciphertexts || 1 },
    refreshes: refreshes.map(({ primes }) => primes),
    ...(refreshCuts.length > 0 && { refreshCuts }),
    packing: packing && {
      ...packing,
      ...(packing.slotFeaturesRuns && { slotFeatures: fromRuns(packing.slotFeaturesRuns, MAX_PACKED_SLOTS) }),
      offset: valuesFromWire(packing.offset, packing.offsetRuns),
      gain: valuesFromWire(packing.gain, packing.gainRuns),
    },
    result: {
      ...layout,
      ...(limit && { limit }),
      ...(period && { period }),
      ...(ciphertexts && { ciphertexts }),
      ...(guard && { guard }),
    },
  }
}

function endingToWire({ formula, ...terms }: Ending): EndingMessage {
  const steps = formula.map(({ primitive, operands }) => ({
    primitive,
    operands: operands.map((each) => (typeof each === 'number' ? { constant: each } : { value: each.of })),
  }))
  return { ...terms, formula: steps }
}

function endingFromWire({ formula, ...terms }: Ending__Output): object {
  const steps = formula.map(({ primitive, operands }) => ({
    primitive,
    operands: operands.map(({ constant, value }) => constant ?? { of: value }),
  }))
  return { ...terms, formula: steps }
}

export function descriptionToWire(description: ModelDescription): DescriptionMessage {
  const { formatVersion, name, version, createdAt, labels } = description
  const { min, max, ...terms } = description.input
  const input = { ...terms, ...listToWire('min', min), ...listToWire('max', max) }
  const shared = { formatVersion, name, version, createdAt, labels, input }
  if (description.scheme === 'csps') {
    const { binding, outputShape, audit } = description
    return { ...shared, csps: { binding: toEnum('BINDING', binding), outputShape, audit } }
  }
  const { plan, plans, bulk, certificate, ending, link, multiLabel, revealsClass, isUnguarded } = description
  return {
    ...shared,
    phoenix: {
      plan,
      plans,
      ...protocolToWire(description),
      bulk: bulk && protocolToWire(bulk),
      certificate: certificateToWire(certificate),
      ending: ending && endingToWire(ending),
      link,
      multiLabel,
      revealsClass,
      isUnguarded,
    },
  }
}

export function descriptionFromWire(message: ModelDescription__Output | null): ModelDescription {
  if (!message) throw new VeilError('BAD_RESPONSE', 'The server sent no description of the model.')
  const { phoenix, csps, input, ...shared } = message
  if (phoenix && shared.formatVersion === 1)
    throw new VeilError(
      'BAD_RESPONSE',
      'The server describes a Phoenix model in format 1; upgrade the server.',
    )
  const { shape, features, columns, pixels, encoder, min, minRuns, max, maxRuns } = input ?? {}
  try {
    return parseDescription({
      ...shared,
      input: {
        shape,
        min: valuesFromWire(min, minRuns),
        max: valuesFromWire(max, maxRuns),
        ...(features?.length && { features }),
        ...(columns?.length && { columns: columns.map(columnFromWire) }),
        ...(pixels && { pixels }),
        ...(encoder && { encoder }),
      },
      ...(csps && {
        binding: fromEnum(csps.binding),
        outputShape: csps.outputShape,
        ...(csps.audit && { audit: csps.audit }),
      }),
      ...(phoenix && {
        plan: phoenix.plan,
        plans: phoenix.plans,
        ...protocolFromWire(phoenix),
        ...(phoenix.bulk && { bulk: protocolFromWire(phoenix.bulk) }),
        ...(phoenix.ending && { ending: endingFromWire(phoenix.ending) }),
        ...(phoenix.multiLabel && { multiLabel: true }),
        ...(phoenix.revealsClass && { revealsClass: true }),
        ...(LINKS.some((known) => known === phoenix.link) && { link: phoenix.link }),
        ...(phoenix.isUnguarded && { isUnguarded: true }),
        ...(phoenix.certificate && { certificate: certificateFromWire(phoenix.certificate) }),
      }),
    })
  } catch (cause) {
    throw new VeilError('BAD_RESPONSE', messageOf(cause), { cause })
  }
}
