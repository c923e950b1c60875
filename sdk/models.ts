// Asking a server what it serves.

import { VeilError } from '../common/errors.js'
import type { ModelDescription__Output } from '../common/generated/veil/v1/ModelDescription.js'
import { Models } from '../common/grpc/contract.js'
import { descriptionFromWire } from '../common/grpc/descriptions.js'
import { sha256 } from '../common/key-sets.js'
import {
  DESCRIPTION_FORMATS,
  type ModelDescription,
  PART_VERSIONS,
  type PhoenixDescription,
  PLAN_NAME,
  type PlanName,
} from '../common/models/description.js'
import { type Connection, QUICK_CALL_TIMEOUT_MS } from './connection.js'
import { lazily } from './lazily.js'

/** The most bytes that a list of models may take. A thousand MNIST models fit. */
const MAX_LISTING_BYTES = 16 * 2 ** 20

export interface DescribeOptions {
  /** The newest when absent. */
  version?: string
  /** For a Phoenix model. When absent, the first plan that the model lists. */
  plan?: PlanName
  signal?: AbortSignal
}

/** For each client, a digest of every Phoenix description that it has been given. */
const described = new WeakMap<Connection, Map<string, string>>()

const isAmong = (known: readonly unknown[], value: unknown) => known.includes(value)

/**
 * Whether a description has a format or scheme that this SDK does not know. A listing skips those, and refuses other
 * faults.
 */
function isFromLaterRelease({ formatVersion, scheme, phoenix }: ModelDescription__Output): boolean {
  if (!isAmong(DESCRIPTION_FORMATS, formatVersion) || !scheme) return true
  if (!phoenix) return false
  return (['packing', 'result'] as const).some(
    (part) => (phoenix[part]?.version ?? 0) > Math.max(...PART_VERSIONS[part]),
  )
}

export function listModels(connection: Connection, signal?: AbortSignal): Promise<ModelDescription[]> {
  return connection.retry(async () => {
    const traffic = { bytesSent: 0, bytesReceived: 0 }
    const options = { signal, traffic, timeoutMs: QUICK_CALL_TIMEOUT_MS }
    const descriptions: ModelDescription[] = []
    for await (const { model } of connection.stream(Models.ListModels, [{}], options)) {
      if (traffic.bytesReceived > MAX_LISTING_BYTES) {
        throw new VeilError(
          'BAD_RESPONSE',
          `The list of models runs past its limit of ${MAX_LISTING_BYTES} bytes.`,
        )
      }
      if (!model || !isFromLaterRelease(model)) descriptions.push(descriptionFromWire(model))
    }
    return descriptions
  }, signal)
}

/** The description of the model that was asked for, checked so that it is safe to act on. */
export async function describeModel(
  connection: Connection,
  name: string,
  { version, plan, signal }: DescribeOptions = {},
): Promise<ModelDescription> {
  if (plan !== undefined && !PLAN_NAME.test(plan)) {
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${JSON.stringify(plan)} is not a plan's name, such as light or one-round.`,
    )
  }
  const request = { name, version, wanted: { plan } }
  const { model } = await connection.ask(Models.DescribeModel, () => [request], { signal })
  const description = descriptionFromWire(model)
  if (description.name !== name || (version && description.version !== version)) {
    throw new VeilError(
      'BAD_RESPONSE',
      `The server described another model or version when asked for ${name}.`,
    )
  }
  // A hostile server may ignore what is wanted.
  if (plan && description.scheme === 'phoenix' && description.plan !== plan) {
    throw new VeilError(
      'NOT_FOUND',
      `The server offers ${name} on the ${description.plan} plan, not on ${plan}.`,
    )
  }
  const { assertUsable } = await lazily(import('../common/models/consistency.js'))
  assertUsable(description, 'BAD_RESPONSE')
  if (description.scheme === 'phoenix') assertUnchanged(connection, description, plan)
  return description
}

/**
 * Throws if the server has described this version differently before. Otherwise pinning a version would guarantee
 * nothing. The date and `isUnguarded` are ignored, since they change no call.
 */
function assertUnchanged(connection: Connection, description: PhoenixDescription, asked = ''): void {
  const { name, version, plan } = description
  const digests = described.get(connection) ?? new Map<string, string>()
  described.set(connection, digests)
  const digest = sha256(JSON.stringify({ ...description, createdAt: undefined, isUnguarded: undefined }))
  const keys = [asked, plan].map((each) => `${name} ${version} ${each}`)
  if (keys.some((key) => (digests.get(key) ?? digest) !== digest)) {
    throw new VeilError(
      'BAD_RESPONSE',
      `The server changed its description of version ${version} of ${name}.`,
    )
  }
  for (const key of keys) digests.set(key, digest)
}
