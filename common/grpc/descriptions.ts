// Model descriptions to protobuf messages and back, so that generated types stay at the edge.

import type { KeySpec } from '../ckks/keys.js'
import { messageOf, VeilError } from '../errors.js'
import type { Certificate, Certificate__Output } from '../generated/veil/v1/Certificate.js'
import type { KeySpec__Output, KeySpec as KeySpecMessage } from '../generated/veil/v1/KeySpec.js'
import type {
  ModelDescription as DescriptionMessage,
  ModelDescription__Output,
} from '../generated/veil/v1/ModelDescription.js'
import {
  type CertificateSettings,
  LINKS,
  type ModelDescription,
  PLAN_NAMES,
  parseDescription,
} from '../models/description.js'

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
  const { noise, l2, l1, fairness, argmax, ...numbers } = message
  return { ...numbers, noise: { guarantee: noise, ...(l2 ?? l1 ?? fairness) }, argmax: fromEnum(argmax) }
}

export function descriptionToWire(description: ModelDescription): DescriptionMessage {
  if (description.scheme === 'csps') {
    const { binding, outputShape, audit, ...shared } = description
    return { ...shared, csps: { binding: toEnum('BINDING', binding), outputShape, audit } }
  }
  const { plan, plans, encryption, upload, refreshes, packing, result, certificate, link, ...shared } =
    description
  return {
    ...shared,
    phoenix: {
      plan,
      plans,
      encryption: { ...encryption, keys: keysToWire(encryption.keys) },
      upload,
      refreshes: refreshes.map((primes) => ({ primes })),
      packing,
      result,
      certificate: certificateToWire(certificate),
      link,
    },
  }
}

export function descriptionFromWire(message: ModelDescription__Output | null): ModelDescription {
  if (!message) throw new VeilError('BAD_RESPONSE', 'The server sent no description of the model.')
  const { phoenix, csps, input, ...shared } = message
  const { features, ...bounds } = input ?? {}
  const { limit, ...layout } = phoenix?.result ?? {}
  try {
    return parseDescription({
      ...shared,
      input: { ...bounds, ...(features?.length && { features }) },
      ...(csps && {
        binding: fromEnum(csps.binding),
        outputShape: csps.outputShape,
        ...(csps.audit && { audit: csps.audit }),
      }),
      ...(phoenix && {
        plan: phoenix.plan,
        // A later server may have plans that this client does not know.
        plans: PLAN_NAMES.filter((name) => phoenix.plans.includes(name)),
        encryption: { ...phoenix.encryption, keys: keysFromWire(phoenix.encryption?.keys ?? []) },
        upload: phoenix.upload,
        refreshes: phoenix.refreshes.map(({ primes }) => primes),
        packing: phoenix.packing,
        result: { ...layout, ...(limit && { limit }) },
        ...(LINKS.some((known) => known === phoenix.link) && { link: phoenix.link }),
        ...(phoenix.certificate && { certificate: certificateFromWire(phoenix.certificate) }),
      }),
    })
  } catch (cause) {
    throw new VeilError('BAD_RESPONSE', messageOf(cause), { cause })
  }
}
