// A server that says whatever a test makes it say. It takes any keys.

import { promisify } from 'node:util'
import { Server, ServerCredentials } from '@grpc/grpc-js'
import { pino } from 'pino'
import { packRows } from '../../common/ckks/residues.js'
import { VeilError } from '../../common/errors.js'
import { KeyExchange, Models, PhoenixInference } from '../../common/grpc/contract.js'
import { certificateToWire, descriptionToWire } from '../../common/grpc/descriptions.js'
import { chunksOf } from '../../common/grpc/streams.js'
import { inBulk, parseDescription } from '../../common/models/description.js'
import { toStatus } from '../../common/node/status.js'
import { certifiedRadius, votesNeededFor } from '../../common/statistics.js'
import { encodePeriod } from '../../engine/evaluators/reference/encoder.js'
import { Ntt } from '../../engine/evaluators/reference/ntt.js'
import { DEFAULT_SETTINGS } from '../../services/settings.js'
import { WebListener } from '../../services/web/listener.js'
import { insecureParameters } from '../support/ckks.js'
import { atEnd, isOverWeb } from '../support/server.js'

const SLOTS = 2 ** 12
let versions = 0

/** A version that no earlier call gave, since a client refuses a description that changes under one. */
export const newVersion = () => (++versions).toString(16).padStart(16, '0')

/** A new version of a scores model of two features, on the smallest parameters that are secure. */
export function described(changes = {}) {
  return parseDescription({
    formatVersion: 2,
    scheme: 'phoenix',
    name: 'mock',
    version: newVersion(),
    createdAt: '2026-01-01T00:00:00Z',
    labels: ['no', 'yes'],
    input: { shape: [2], min: [0], max: [100], features: ['age', 'hours'] },
    plan: 'one-round',
    plans: ['one-round'],
    encryption: { ...insecureParameters(2 * SLOTS, 2), keys: [{ kind: 'relinearization', primes: 2 }] },
    upload: { primes: 2, period: 64 },
    refreshes: [],
    packing: { version: 1, slotFeatures: [0, 1], offset: [0], gain: [1], scale: 2 ** 30 },
    result: { version: 1, primes: 2, scale: 2 ** 30, slots: [0, 1] },
    ...changes,
  })
}

/** As `described`, with a certificate of these settings. */
export function certifying(changes = {}) {
  const noise = { guarantee: 'l2', sigma: 0.5 }
  const settings = { noise, tau: 0.76, alpha: 0.001, samples: 128, argmax: 'minimax', ...changes }
  const { tau, violation } = settings
  const derived = {
    votesNeeded: votesNeededFor(settings),
    radius: certifiedRadius(settings.noise, tau),
  }
  return described({
    formatVersion: violation ? 3 : 2,
    certificate: { ...settings, ...derived, preselectSamples: 1 },
  })
}

/** The same description, with a bulk form of this many rows. */
export function withBulk(description, rows) {
  const { encryption, upload, refreshes, packing, result } = description
  return { ...description, bulk: { encryption, upload: { ...upload, rows }, refreshes, packing, result } }
}

/** The ciphertext (m, 0), which decrypts to these slots under any key. */
function ciphertextOf({ encryption, result }, slots) {
  const primes = encryption.primes.slice(0, result.primes)
  const residues = new Uint32Array(4 * SLOTS * primes.length)
  encodePeriod(
    slots.map((slot) => slot * result.scale),
    primes.map((prime) => new Ntt(2 * SLOTS, prime)),
    residues.subarray(0, residues.length / 2),
  )
  return packRows(residues, 2 * SLOTS, [...primes, ...primes])
}

/**
 * Makes the mock follow the protocol of the `described` model that it offers, and turn away any other version.
 * `slotAt` gives the result's slots. Returns a list that gets each call's header and size.
 */
export function follow(mock, slotAt = (_) => 0) {
  const predictions = []
  mock.predict = (call) => {
    const sent = { bytes: 0 }
    call.on('data', ({ header, chunk }) =>
      Object.assign(sent, header, { bytes: sent.bytes + (chunk?.length ?? 0) }),
    )
    call.on('end', () => {
      predictions.push(sent)
      const { model } = sent
      if (model.version !== mock.offered.version)
        return call.emit('error', toStatus(new VeilError('FAILED_PRECONDITION', 'Describe it again.')))
      const description = model.bulk ? inBulk(mock.offered) : mock.offered
      call.write({ result: { model, certificate: certificateToWire(description.certificate) } })
      for (let part = 0; part < (description.result.ciphertexts ?? 1); part++) {
        const slots = new Float64Array(SLOTS).map((_, slot) => slotAt(part * SLOTS + slot))
        for (const chunk of chunksOf(ciphertextOf(description, slots))) call.write(chunk)
      }
      call.end()
    })
  }
  return predictions
}

/** Lets a method answer with raw bytes too. */
const asIs = (service, method) => ({
  [method]: {
    ...service[method],
    responseSerialize: (message) =>
      Buffer.isBuffer(message) ? message : service[method].responseSerialize(message),
  },
})

/** Each gives what takes the services, and the address. */
async function listenForGrpc(credentials = ServerCredentials.createInsecure()) {
  const server = new Server()
  atEnd(() => server.forceShutdown())
  return [server, `127.0.0.1:${await promisify(server.bindAsync).call(server, '127.0.0.1:0', credentials)}`]
}

async function listenForWeb() {
  const options = { ...DEFAULT_SETTINGS, address: '127.0.0.1:0', origins: [] }
  const listener = new WebListener(options, pino({ enabled: false }))
  atEnd(() => listener.cutOff())
  return [listener.routes, `ws://${await listener.listen()}`]
}

/** Set `offered`, `list` and `predict`. `calls` has the metadata of each description and prediction. */
export async function startMock(offered, credentials = undefined) {
  const [server, address] = await (isOverWeb && !credentials ? listenForWeb() : listenForGrpc(credentials))
  const end = (call) => call.end()
  const mock = { address, offered, list: end, predict: end, calls: [], parts: [], deleted: [] }
  server.addService(
    { ...asIs(Models, 'DescribeModel'), ListModels: Models.ListModels },
    {
      DescribeModel(call, answer) {
        mock.calls.push(call.metadata.getMap())
        answer(
          null,
          Buffer.isBuffer(mock.offered) ? mock.offered : { model: descriptionToWire(mock.offered) },
        )
      },
      ListModels: (call) => mock.list(call),
    },
  )
  server.addService(KeyExchange, {
    GetKeySetStatus: (_, answer) => answer(null, { state: 'KEY_SET_STATE_READY' }),
    CommitKeySet: (_, answer) => answer(null, {}),
    DeleteKeySet({ request }, answer) {
      mock.deleted.push(request.keySetId)
      answer(null, {})
    },
    UploadKeyPart(call, answer) {
      call.on('data', ({ header }) => header && mock.parts.push({ ...header, ...call.metadata.getMap() }))
      call.on('end', () => answer(null, {}))
    },
  })
  server.addService(asIs(PhoenixInference, 'Predict'), {
    Predict(call) {
      mock.calls.push(call.metadata.getMap())
      mock.predict(call)
    },
  })
  return mock
}
