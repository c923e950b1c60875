// Checks that several services make on what a caller sent.

import type { KeySpec } from '../common/ckks/keys.js'
import type { CkksParameters } from '../common/ckks/parameters.js'
import { VeilError } from '../common/errors.js'
import type { KeySpec__Output } from '../common/generated/veil/v1/KeySpec.js'
import { keysFromWire } from '../common/grpc/descriptions.js'
import { keySetFaults } from '../common/models/consistency.js'
import { keySpecs, MAX_KEYS } from '../common/models/description.js'

/** The first message of a stream, which must be its header. */
export async function readHeader<Header>(
  requests: AsyncIterator<{ header?: Header | null }>,
): Promise<Header> {
  const header = (await requests.next()).value?.header
  if (!header) throw new VeilError('INVALID_ARGUMENT', 'The stream must start with a header.')
  return header
}

/** Throws unless an id has exactly this form, since ids become paths and log fields. */
export function checkId(field: string, value: string, form: RegExp): string {
  if (!form.test(value)) throw new VeilError('INVALID_ARGUMENT', `${field} must match ${form}.`)
  return value
}

/**
 * Parses the keys that a caller says a set holds. They determine sizes, so each must be one that the parameters allow.
 */
export function checkKeys(parameters: CkksParameters, keys: readonly KeySpec__Output[]): KeySpec[] {
  const refusal = (fault: string) => new VeilError('INVALID_ARGUMENT', `The key set is refused: ${fault}.`)
  if (keys.length > MAX_KEYS) throw refusal(`it has ${keys.length} keys, and the limit is ${MAX_KEYS}`)
  const { data, error } = keySpecs.safeParse(keysFromWire(keys))
  if (error) throw refusal(`keys.${error.issues[0].path.join('.')} is invalid`)
  const [fault] = keySetFaults(parameters, data)
  if (fault) throw refusal(fault)
  return data
}
