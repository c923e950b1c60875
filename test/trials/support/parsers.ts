// Every parser written in TypeScript: its share of the million, how to make an input for it, and how to call it.
// `parse` gives a false value, or throws an error that `refuses` knows, to refuse.

import assert from 'node:assert/strict'
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pino } from 'pino'
import { ByteReader } from '../../../cli/files/bytes.js'
import { readCifar } from '../../../cli/files/cifar.js'
import { readIdx } from '../../../cli/files/idx.js'
import { readNpy } from '../../../cli/files/npy.js'
import { readText } from '../../../cli/files/text.js'
import { packRows, unpackRows } from '../../../common/ckks/residues.js'
import { fromFloat16, toFloat16 } from '../../../common/csps/float16.js'
import { tensorFault } from '../../../common/csps/frames.js'
import { KeyExchange, Models } from '../../../common/grpc/contract.js'
import { descriptionFromWire, descriptionToWire, keysToWire } from '../../../common/grpc/descriptions.js'
import { keySetId, sha256 } from '../../../common/key-sets.js'
import { assertUsable } from '../../../common/models/consistency.js'
import { parseDescription } from '../../../common/models/description.js'
import { encodeModel } from '../../../common/onnx/protobuf.js'
import { packagePath } from '../../../common/paths.js'
import { certifiedRadius } from '../../../common/statistics.js'
import { decodeFrame } from '../../../common/web/framing.js'
import { importOnnx } from '../../../compiler/import/import.js'
import { readFormat1 } from '../../../compiler/store/format-1.js'
import { arrayReviver, packArrays } from '../../../engine/model/arrays.js'
import { ModelFolder } from '../../../engine/model/folder.js'
import { programSchema } from '../../../engine/program/program.js'
import { validateProgram } from '../../../engine/program/validate.js'
import { readHead } from '../../../sdk/csps/head.js'
import { generateSecretKey, parseSecretKey } from '../../../sdk/phoenix/crypto/secret-key.js'
import { SavedKeys } from '../../../sdk/phoenix/saved-keys.js'
import { forwardedName } from '../../../services/identity/certificates.js'
import { parseTokens } from '../../../services/identity/tokens-file.js'
import { KeySets } from '../../../services/key-exchange/key-sets.js'
import { checkKeys } from '../../../services/requests.js'
import { insecureParameters } from '../../support/ckks.js'
import { doublingModel } from '../../support/csps.js'
import { scoresModel } from '../../support/models.js'
import { OnnxGraph, scattered } from '../../support/onnx.js'
import { newFolder } from '../../support/server.js'
import { damagedConversation } from './conversations.js'
import { digitModel } from './digits.js'
import { mutateBytes, mutateJson, mutateTree } from './mutate.js'

const oneOf = (originals, mutate) => (random) => mutate(random.pick(originals), random)
const bytesLike = (...originals) => oneOf(originals, mutateBytes)
const jsonLike = (...originals) => oneOf(originals, mutateJson)
const counting = (length) => Buffer.from(Array.from({ length }, (_, index) => index))

/** A damaged message, or a sound one with damaged content. */
function encodedLike(originals, encode) {
  return oneOf(originals, (original, random) => {
    if (random.below(4) === 0) return mutateBytes(encode(original), random)
    try {
      return Buffer.from(encode(mutateTree(original, random)))
    } catch {
      return mutateBytes(encode(original), random)
    }
  })
}

function replaceFile(path, bytes) {
  // Some file systems wait for the disk when a file is overwritten in place.
  rmSync(path, { force: true })
  writeFileSync(path, bytes)
  return path
}

function fileReader(read, input) {
  return async (bytes) => {
    const reader = new ByteReader(
      (async function* () {
        yield bytes
      })(),
    )
    let isAccepted = true
    for await (const sample of read('input', reader, { min: [0], max: [1], ...input }, {})) {
      if (sample.error) isAccepted = false
      else
        assert.equal(
          sample.input.length,
          input.shape.reduce((product, size) => product * size),
        )
    }
    return isAccepted
  }
}

function npy(descr, order, shape, dataBytes) {
  const header = `{'descr': '${descr}', 'fortran_order': ${order}, 'shape': (${shape}), }`
  const start = Buffer.from(`\x93NUMPY\x01\x00\x46\x00${header.padEnd(69)}\n`, 'latin1')
  return Buffer.concat([start, counting(dataBytes)])
}

const NETWORKS = [
  (g, x) => g.linear(g.square(g.linear(g.op('Flatten', [x]), 16, 3)), 3, 2),
  (g, x) => g.op('Conv', [x, g.floats([2, 1, 2, 2])], { strides: [2, 2], pads: [0, 0, 1, 1], group: 1 }),
  (g, x) => g.op('AveragePool', [x], { kernel_shape: [2, 2], strides: [2, 2], ceil_mode: 1 }),
  (g, x) =>
    g.op('Slice', [g.op('Reshape', [x, g.ints([-1, 16])]), ...[-2, -9, 1, -2].map((n) => g.ints([n]))]),
  (g, x) => g.op('Gather', [g.op('Transpose', [x], { perm: [0, 2, 3, 1] }), g.ints([-1, 1])], { axis: 1 }),
  (g, x) => g.op('Concat', g.opWithOutputs(2, 'Split', [x], { axis: 2, num_outputs: 2 }), { axis: 3 }),
  (g, x) => g.op('ReduceMean', [g.op('Pow', [x, g.scalar(2)]), g.ints([-1])], { keepdims: 0 }),
  (g, x) => g.op('MatMul', [g.op('Pad', [x, g.ints([0, 0, 0, 1, 0, 0, 0, 0])]), g.floats([5, 2])]),
].map((build) => {
  const graph = new OnnxGraph(['n', 1, 4, 4])
  return { ...graph, output: build(graph, graph.input) }
})
const encodeGraph = (fields) => Object.assign(new OnnxGraph([]), fields).encode(fields.output)

const scores = await scoresModel()
const csps = doublingModel('doubling')
const noise = { guarantee: 'l2', sigma: 0.5 }
const certificate = {
  ...{ noise, tau: 0.76, alpha: 0.001, samples: 128, preselectSamples: 32, argmax: 'minimax' },
  ...{ votesNeeded: 112, radius: certifiedRadius(noise, 0.76) },
}
const descriptions = [
  scores.description,
  { ...scores.description, certificate },
  digitModel.description,
  csps.description,
]
const usable = (description) => {
  assertUsable(description, 'BAD_RESPONSE')
  return true
}

const modelFolder = newFolder()
cpSync(packagePath('test/compatibility/samples/0.1.0/models/scores'), modelFolder, { recursive: true })
const [light] = digitModel.plans
const storedProgram = packArrays(light.program)
const reviveArrays = arrayReviver(storedProgram.arrays)
const format1 = JSON.parse(readFileSync(join(modelFolder, 'model.json'), 'utf8'))
const planFile = join(modelFolder, 'plan.json')
const onnxFile = join(newFolder(), 'model.onnx')

const insecureRing = insecureParameters(2 ** 10, 2)
const tinyPrimes = [17, 65537, insecureRing.specialPrime]
const layout = sha256('layout')
const keySet = { formatVersion: 1, layout, partDigests: [sha256('0'), sha256('1')] }
const id = keySetId(layout, keySet.partDigests)

let manifest
const store = {
  entries: async () => [],
  delete: async () => {},
  find: async () => ({ manifest, lastUsed: new Date() }),
}
const keySets = new KeySets(store, { ttlMs: 1e9 }, pino({ level: 'silent' }))

export const PARSERS = [
  {
    name: 'WebSocket frames',
    count: 50_000,
    make: (random) =>
      random.pick(damagedConversation([[Models.DescribeModel, { name: 'a' }]], 'token', random)) ??
      Buffer.of(),
    parse: decodeFrame,
  },
  {
    name: 'wire residues',
    count: 150_000,
    make: bytesLike(Buffer.concat([counting(64), packRows(new Uint32Array(96).fill(9), 32, tinyPrimes)])),
    parse(bytes) {
      const ciphertext = unpackRows(bytes, 32, tinyPrimes, { subject: 'It', code: 'BAD_RESPONSE' })
      assert(ciphertext.residues.every((residue, at) => residue < tinyPrimes[at >> 5]))
      assert(bytes.equals(Buffer.concat([ciphertext.seed, packRows(ciphertext.residues, 32, tinyPrimes)])))
      return true
    },
  },
  {
    name: 'CSPS frames',
    count: 150_000,
    make: bytesLike(toFloat16(scattered(42, 1))),
    parse(bytes) {
      if (tensorFault(bytes, [1, 6, 7])) return false
      assert(bytes.equals(toFloat16(fromFloat16(bytes, new Float32Array(42)))))
      return true
    },
  },
  {
    name: 'descriptions from a server',
    count: 30_000,
    make: encodedLike(descriptions.map(descriptionToWire), (model) =>
      Models.DescribeModel.responseSerialize({ model }),
    ),
    parse(bytes) {
      let model
      try {
        ;({ model } = Models.DescribeModel.responseDeserialize(bytes))
      } catch {
        // As the SDK's connection does.
        return false
      }
      return usable(descriptionFromWire(model))
    },
  },
  {
    name: 'model.json',
    count: 30_000,
    make: jsonLike(...descriptions),
    parse: (bytes) => usable(parseDescription(JSON.parse(bytes))),
    refuses: (error) => error instanceof SyntaxError,
  },
  {
    name: "format 1's plan.json",
    count: 3000,
    make: jsonLike(JSON.parse(readFileSync(planFile, 'utf8'))),
    parse: (bytes) => replaceFile(planFile, bytes) && readFormat1(new ModelFolder(modelFolder), format1),
    // `veil migrate` gives the message of either.
    refuses: (error) => [Error, SyntaxError].includes(error.constructor),
  },
  {
    // Behind the model's digest, which would refuse every one of them first.
    name: 'stored programs',
    count: 5000,
    make: jsonLike(JSON.parse(storedProgram.json)),
    parse(bytes) {
      let stored
      try {
        stored = JSON.parse(bytes, reviveArrays)
      } catch {
        // As the loader does, for a span outside the arrays too.
        return false
      }
      const { data } = programSchema.safeParse(stored)
      if (data) validateProgram(data, light.description)
      return data
    },
    refuses: (error) => error.constructor === Error,
  },
  {
    name: 'lists of keys from a client',
    count: 30_000,
    make: encodedLike(
      [{ keys: keysToWire(light.description.encryption.keys) }],
      KeyExchange.CommitKeySet.requestSerialize,
    ),
    parse(bytes) {
      let keys
      try {
        ;({ keys } = KeyExchange.CommitKeySet.requestDeserialize(bytes))
      } catch {
        // As grpc-js does.
        return false
      }
      return checkKeys(light.description.encryption, keys)
    },
  },
  {
    name: 'key set manifests',
    count: 50_000,
    make: jsonLike({ ...keySet, size: 9 }),
    parse(bytes) {
      manifest = bytes.toString()
      return keySets.find('caller', id)
    },
  },
  {
    name: 'vault records',
    count: 50_000,
    make: jsonLike({
      ...keySet,
      id,
      uploadId: 'a'.repeat(32),
      model: 'm',
      createdAt: '',
      bytes: 9,
      secretDigest: id,
    }),
    async parse(bytes) {
      const name = `${layout}.json`
      const vault = { list: async () => [name], get: async (entry) => (entry === name ? bytes : undefined) }
      return (await new SavedKeys(vault).list()).length > 0
    },
  },
  {
    name: 'secret keys',
    count: 20_000,
    make(random) {
      let bytes = this.original
      while (bytes.equals(this.original)) bytes = mutateBytes(this.original, random)
      return bytes
    },
    original: Buffer.from(await generateSecretKey(insecureRing)),
    parse: (bytes) => parseSecretKey(insecureRing, bytes) && assert.fail('A damaged key was opened.'),
  },
  {
    name: 'tokens files',
    count: 30_000,
    make: bytesLike('# callers\r\nshop  first-token\n\nclinic\tsecond-token\n'),
    parse: (bytes) => parseTokens(bytes.toString()),
    refuses: (error) => /^Line \d+ /.test(error.message),
  },
  {
    name: 'forwarded certificates',
    count: 80_000,
    make: bytesLike('By=spiffe://a/b;Subject="CN=x,O=\\"y\\"";DNS=a.test,Hash=ab;URI=spiffe://a/c'),
    parse: (bytes) => forwardedName(bytes.toString('latin1')),
  },
  {
    name: 'IDX',
    count: 30_000,
    make: bytesLike(Buffer.concat([Buffer.from('00000803000000020000000200000003', 'hex'), counting(12)])),
    parse: fileReader(readIdx, { shape: [1, 2, 3] }),
  },
  {
    name: 'npy',
    count: 30_000,
    make: bytesLike(
      npy('<f4', 'False', '2, 3', 24),
      npy('>i8', 'True', '2, 2, 3', 96),
      npy('|u1', 'False', '3, 6', 18),
    ),
    parse: fileReader(readNpy, { shape: [1, 2, 3] }),
  },
  {
    name: 'CIFAR',
    count: 10_000,
    make: bytesLike(counting(2 * 3073)),
    parse: fileReader(readCifar, { shape: [3, 32, 32] }),
  },
  {
    name: 'CSV',
    count: 12_000,
    make: bytesLike(
      'age,income,label\n1.5,2e3,yes\n"3","1,000.5",no\n',
      '\ufeffA title\r\n\r\nIncome;Age\r\n1,5;-2\r\n;\r\n1.000,25;3\r\n',
      Buffer.from('\ufeffage\tincome\n1\t2\n', 'utf16le'),
      '"age" "note" "income"\n"1" 2 "a\nb" 3\n"2" 4 " 5\n',
    ),
    parse: fileReader(readText, { shape: [2], features: ['age', 'income'] }),
  },
  {
    name: 'JSON inputs',
    count: 12_000,
    make: jsonLike(
      [{ age: 1, income: '2' }],
      { age: [1], income: [2] },
      { columns: ['age', 'income'], data: [[1, 2]] },
      { x: [[1, 2]], label: [0] },
    ),
    parse: fileReader(readText, { shape: [2], features: ['age', 'income'] }),
  },
  {
    name: 'ONNX networks',
    count: 15_000,
    make: encodedLike(NETWORKS, encodeGraph),
    parse: (bytes) => importOnnx(replaceFile(onnxFile, bytes)),
  },
  {
    name: 'ONNX heads',
    count: 10_000,
    make(random) {
      if (random.below(2)) return mutateBytes(csps.head, random)
      const value = mutateJson({ ...csps.description, model: 'doubling' }, random).toString()
      return Buffer.concat([csps.head, encodeModel({ metadataProps: [{ key: 'veil', value }] })])
    },
    parse: readHead,
  },
]
