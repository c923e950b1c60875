// Whatever the secret key, the errors, the input and the bytes of a refresh, the client takes the same steps. The
// kernels are traced, and V8 counts each branch of the TypeScript around them.

import { createHash } from 'node:crypto'
import { Session } from 'node:inspector/promises'
import { afterAll, expect, it, vi } from 'vitest'
import { tracedKernels } from '../support/traced-kernels.js'

// V8 counts branches only in code that it compiles from now on.
const inspector = new Session()
inspector.connect()
await inspector.post('Profiler.enable')
await inspector.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true })
const { SEED_BYTES } = await import('../../common/ckks/sizes.js')
const { maskedBytes } = await import('../../common/models/traffic.js')
const { Cipher, generateSecretKey } = await import('../../sdk/phoenix/crypto/index.js')
const { Ring } = await import('../../sdk/phoenix/crypto/ring.js')
const { SealContexts } = await import('../../sdk/phoenix/crypto/seal-contexts.js')
const { insecureParameters, makeKeyDigits } = await import('../support/ckks.js')

const parameters = insecureParameters(256, 3)
const secretKeys = await Promise.all([1, 2, 3].map(() => generateSecretKey(parameters)))
const contexts = await SealContexts.load()

/** The exports of each instance of the kernels that has been made. They alone have no imports. */
const instances = []
const traced = new WebAssembly.Module(tracedKernels())
class Instance extends WebAssembly.Instance {
  constructor(module, imports) {
    super(imports ? module : traced, imports)
    if (!imports) instances.push(this.exports)
  }
}
vi.stubGlobal('WebAssembly', Object.create(WebAssembly, { Instance: { value: Instance } }))

afterAll(() => inspector.disconnect())

const seeded = (label: string, length: number) =>
  createHash('shake256', { outputLength: length }).update(label).digest()

/** Seeds are public and decide which words are rejected, so they stay the same. All other randomness is `fill`'s. */
async function stepsOf(work: () => unknown, fill: (length: number) => Uint8Array) {
  const random = vi.spyOn(crypto, 'getRandomValues').mockImplementation((bytes: Uint8Array) => {
    bytes.set(bytes.length === SEED_BYTES ? seeded('seed', SEED_BYTES) : fill(bytes.length))
    return bytes
  })
  instances.length = 0
  await inspector.post('Profiler.takePreciseCoverage')
  await work()
  const { result } = await inspector.post('Profiler.takePreciseCoverage')
  random.mockRestore()
  const scripts = result.filter(
    ({ url }) => /\/(sdk\/phoenix|common|fft\.js)\//.test(url) && !url.includes('/test/'),
  )
  return {
    kernels: instances.map(({ trace }) => trace.value),
    branches: Object.fromEntries(scripts.map(({ url, functions }) => [url, functions])),
  }
}

const FILLS = [
  (length) => seeded('errors', length),
  (length) => new Uint8Array(length),
  (length) => new Uint8Array(length).fill(255),
]
const WHOLE = { primes: 3, seedPrimes: 3, period: 128, maskedPeriod: 128, halvings: 0 }
const CUT = { primes: 2, seedPrimes: 3, period: 32, maskedPeriod: 16, halvings: 2, real: true }
const KEYS = [
  { kind: 'relinearization', primes: 3, specialPrimes: 1 },
  { kind: 'rotation', step: 3, primes: 1, specialPrimes: 2 },
  { kind: 'conjugation', primes: 2, specialPrimes: 2 },
  { kind: 'encryption', primes: 2, specialPrimes: 1 },
]

/** Each is given a secret key, and a source of the bytes that make its plaintext. */
const WORK = {
  'making keys': (secretKey) => makeKeyDigits(parameters, secretKey, KEYS),
  encrypting(secretKey, fill) {
    const cipher = new Cipher(contexts, parameters, secretKey)
    const values = Float64Array.from(new Int8Array(fill(16)), (value) => value / 3)
    for (const shape of [WHOLE, CUT]) cipher.encrypt(values, 2 ** 40, shape)
  },
  refreshing(secretKey, fill) {
    const cipher = new Cipher(contexts, parameters, secretKey)
    for (const shape of [WHOLE, CUT]) cipher.refresh(fill(maskedBytes(parameters, shape)), shape)
  },
}

it.each(Object.entries(WORK))(
  '%s takes the same branches and addresses for every secret',
  async (_, work) => {
    const steps = []
    for (const [index, fill] of FILLS.entries()) {
      steps.push(await stepsOf(() => work(secretKeys[index], fill), fill))
    }
    expect(steps[0].kernels).toEqual([expect.any(BigInt)])
    expect(Object.keys(steps[0].branches)).toContainEqual(expect.stringMatching(/crypto\/secret\.ts$/))
    expect(steps.slice(1)).toEqual([steps[0], steps[0]])
  },
)

it('would show a kernel that indexed by a secret, and TypeScript that branched on one', async () => {
  const [first, second] = [await leaking(0, 32), await leaking(1, 256)]
  expect(first.kernels).not.toEqual((await leaking(1, 32)).kernels)
  expect(first.branches).not.toEqual(second.branches)

  function leaking(place: number, terms: number) {
    return stepsOf(() => {
      const ring = new Ring(256, 0)
      ring.gather(ring.scratch[0], ring.scratch[1], Uint32Array.of(place))
      ring.spread(terms, 256)
    }, FILLS[0])
  }
})

it("leaves nothing in the kernels' memory once a secret is made, keys are made, or a cipher is closed", async () => {
  instances.length = 0
  const secretKey = await generateSecretKey(parameters)
  await makeKeyDigits(parameters, secretKey, KEYS)
  const cipher = await Cipher.open(parameters, secretKey)
  cipher.refresh(FILLS[0](maskedBytes(parameters, WHOLE)), WHOLE)
  cipher.decrypt(new Uint8Array(maskedBytes(parameters, WHOLE)).fill(1), 2, 1)
  const holdsAnything = () => instances.map(({ memory }) => new Uint8Array(memory.buffer).some(Boolean))
  expect(holdsAnything()).toEqual([false, false, true, true])
  cipher.close()
  expect(holdsAnything()).toEqual([false, false, false, false])
})
