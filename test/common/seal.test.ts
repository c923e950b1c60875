import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { SealContext } from '../../common/seal/context.js'
import { readCiphertext, readPlaintext, writeCiphertext, writePlaintext } from '../../common/seal/format.js'
import { SealInstance } from '../../common/seal/instance.js'
import { insecureParameters } from '../support/ckks.js'

const parameters = insecureParameters(64, 3)
const failure = (code, message = '') =>
  expect.objectContaining({ name: 'VeilError', code, message: expect.stringContaining(message) })

describe("SEAL's byte format", async () => {
  const seal = await SealInstance.load()
  const context = new SealContext(seal, parameters, 3, 'all')
  const rows = (count) =>
    fc.uint32Array({ minLength: count * 64, maxLength: count * 64, max: parameters.primes[0] - 1 })
  const throughSeal = (object, bytes) =>
    seal.borrow(object, () => {
      object.loadArray(context.handle, bytes)
      return seal.save(object, (saved) => saved.slice())
    })

  it.each([1, 2, 3])('is byte for byte what node-seal saves, at %i primes', (primes) => {
    fc.assert(
      fc.property(rows(primes), fc.oneof(rows(2 * primes), rows(3 * primes)), (plain, cipher) => {
        const plaintext = writePlaintext(context.level(primes), plain)
        const ciphertext = writeCiphertext(context.level(primes), cipher)
        expect(throughSeal(seal.library.PlainText(), plaintext)).toEqual(plaintext)
        expect(throughSeal(seal.library.CipherText(), ciphertext)).toEqual(ciphertext)
        expect([readPlaintext(plaintext), readCiphertext(ciphertext)]).toEqual([plain, cipher])
      }),
      { numRuns: 10 },
    )
  })

  it('reads no other layout', () => {
    const saved = seal.save(
      seal.library.KeyGenerator(context.handle).createPublicKeySerializable(),
      (bytes) => bytes.slice(),
    )
    expect(() => readCiphertext(saved)).toThrow(failure('INTERNAL'))
  })
})

describe('a node-seal instance', () => {
  it('lets no raw error out, wrapped by node-seal or not', async () => {
    const seal = await SealInstance.load()
    const { handle } = new SealContext(seal, parameters, 1, 'top')
    const ciphertext = seal.own(seal.library.CipherText())
    for (const target of [ciphertext, ciphertext.instance]) {
      expect(() => seal.run(() => target.resize(1))).toThrow(failure('INTERNAL', 'invalid size'))
    }
    expect(seal.run(() => handle.parametersSet())).toBe(true)
    expect(() => new SealContext(seal, { ...parameters, specialPrime: 131 }, 1, 'top')).toThrow(
      failure('INTERNAL', 'invalid modulus'),
    )
  })

  it('reports a full heap, and is not entered again', async () => {
    const seal = await SealInstance.load()
    const fill = () => {
      for (;;) seal.own(seal.library.PlainText()).reserve(2 ** 27)
    }
    expect(() => seal.run(fill)).toThrow(failure('RESOURCE_EXHAUSTED', '4 GiB'))
    expect(() => seal.run(() => 0)).toThrow(failure('RESOURCE_EXHAUSTED'))
    seal.close()
  })

  it('zeroes its whole heap when wiped', async () => {
    const seal = await SealInstance.load()
    const marker = Buffer.from('a secret that was only freed'.repeat(9))
    seal.borrow(seal.library.Vector(), (vector) => vector.from(new Uint8Array(marker)))
    const heap = Buffer.from(Reflect.get(seal, 'heap').buffer)
    expect(heap.includes(marker.subarray(0, 28))).toBe(true)
    seal.wipe()
    expect(heap.equals(Buffer.alloc(heap.length))).toBe(true)
  })
})
