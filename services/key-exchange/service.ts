import { keyName } from '../../common/ckks/keys.js'
import type { KeyExchangeHandlers } from '../../common/generated/veil/v1/KeyExchange.js'
import type { KeySpec__Output } from '../../common/generated/veil/v1/KeySpec.js'
import { readChunks } from '../../common/grpc/streams.js'
import { DIGEST, UPLOAD_ID } from '../../common/key-sets.js'
import type { Encryption } from '../../common/models/description.js'
import type { CallContext, Calls } from '../calls.js'
import type { ModelCatalog, ServedPlan } from '../models/catalog.js'
import { checkId, checkKeys, readHeader } from '../requests.js'
import type { KeySets } from './key-sets.js'
import { type StoredKey, takeKeys } from './stored-keys.js'

const checkKeySetId = (id: string) => checkId('key_set_id', id, DIGEST)
const checkUploadId = (id: string) => checkId('upload_id', id, UPLOAD_ID)

/** The plan's parameters, with the keys that the set lists. */
function layoutOf({ description: { encryption } }: ServedPlan, keys: readonly KeySpec__Output[]): Encryption {
  return { ...encryption, keys: checkKeys(encryption, keys) }
}

export function keyExchangeService<Plan extends ServedPlan>(
  calls: Calls,
  catalog: Pick<ModelCatalog<Plan>, 'visibleTo'>,
  keySets: KeySets,
  preloader?: { preload(context: CallContext, plan: Plan, keys: readonly StoredKey[]): void },
): KeyExchangeHandlers {
  return {
    GetKeySetStatus: calls.unary(async ({ keySetId, uploadId }, { caller }) => {
      const keySet = keySetId && (await keySets.find(caller, checkKeySetId(keySetId)))
      if (keySet) {
        const expiresAt = keySet.expiresAt.toISOString()
        return { state: 'KEY_SET_STATE_READY', bytesReceived: keySet.size, expiresAt }
      }
      const parts = uploadId ? await keySets.listParts(caller, checkUploadId(uploadId)) : []
      return {
        state: parts.length > 0 ? 'KEY_SET_STATE_PARTIAL' : 'KEY_SET_STATE_ABSENT',
        bytesReceived: parts.reduce((sum, { size }) => sum + size, 0),
        partsReceived: parts.map(({ index }) => index),
      }
    }),

    UploadKeyPart: calls.clientStream(async (requests, context) => {
      const header = await readHeader(requests)
      const { index } = header
      const uploadId = checkUploadId(header.uploadId)
      const digest = checkId('digest', header.digest, DIGEST)
      const plan = catalog.visibleTo(context).requirePlan(header.model)
      await keySets.addPart(context.caller, uploadId, {
        index,
        digest,
        encryption: layoutOf(plan, header.keys),
        receive(size) {
          // A prediction will follow, and its weights can be encoded while the keys arrive.
          if (index === 0) preloader?.preload(context, plan, [])
          return readChunks(requests, { size, what: 'key part', code: 'INVALID_ARGUMENT' })
        },
      })
      return {}
    }),

    CommitKeySet: calls.unary(async ({ model, uploadId, keySetId, keys }, context) => {
      const plan = catalog.visibleTo(context).requirePlan(model)
      const encryption = layoutOf(plan, keys)
      const keySet = await keySets.commit(
        context.caller,
        checkUploadId(uploadId),
        checkKeySetId(keySetId),
        encryption,
      )
      const unfound = new Set(plan.description.encryption.keys.map(keyName))
      preloader?.preload(context, plan, takeKeys(unfound, keySet, encryption))
      return { expiresAt: keySet.expiresAt.toISOString() }
    }),

    DeleteKeySet: calls.unary(async ({ keySetId, uploadId }, { caller }) => {
      if (keySetId) await keySets.delete(caller, checkKeySetId(keySetId))
      if (uploadId) await keySets.deleteUpload(caller, checkUploadId(uploadId))
      return {}
    }),
  }
}
