import fc from 'fast-check'
import { expect, test } from 'vitest'
import { cutIntoParts, keySetId, layoutDigest, PART_BYTES, sha256 } from '../../common/key-sets.js'
import { KeyCache } from '../../services/phoenix/key-cache.js'

test('the name of a key set is as the wire page defines it', () => {
  const keys = [
    { kind: 'relinearization', primes: 2, specialPrimes: 1 },
    { kind: 'rotation', step: 8, primes: 1, specialPrimes: 1 },
    { kind: 'rotation', step: 2, primes: 1, specialPrimes: 2 },
    { kind: 'encryption', primes: 2, specialPrimes: 1 },
  ]
  const layout = layoutDigest({ ringDegree: 8, primes: [17, 97], specialPrime: 113, keys })
  expect(layout).toBe(sha256('veil-keys-1;8;17,97;113;0:2,8:1,2:1+2,e:2'))
  expect(keySetId(layout, ['ab', 'cd'])).toBe(sha256(`${layout}abcd`))
})

test('parts are full but for the last, and hold the digits in order', async () => {
  const size = fc.oneof(fc.constantFrom(0, 1, PART_BYTES - 1, PART_BYTES), fc.nat(PART_BYTES + 9))
  const property = fc.asyncProperty(fc.array(size, { maxLength: 3 }), async (sizes) => {
    const digits = sizes.map((length, index) => new Uint8Array(length).fill(index + 1))
    const parts = []
    for await (const { bytes } of cutIntoParts(digits, Buffer.concat(digits).length)) parts.push(bytes)
    expect(Buffer.concat(parts).equals(Buffer.concat(digits))).toBe(true)
    expect(
      parts.every(({ length }, index) => (index < parts.length - 1 ? length === PART_BYTES : length > 0)),
    ).toBe(true)
  })
  await fc.assert(property, { numRuns: 15 })
})

test('the cache drops the keys used longest ago, in whichever worker, and never one that is in use', () => {
  const dropped = []
  const [first, second] = [1, 2].map((id) => ({ id, dropKey: (name) => dropped.push(`${name}${id}`) }))
  const cache = new KeyCache(25)
  const pin = (worker, name, loadedBytes = 10) => cache.pin(worker, 'runtime', [{ name, loadedBytes }])
  for (const name of 'aba') pin(first, name)()
  const unpinC = pin(second, 'c')
  expect(dropped).toEqual(['b1'])

  pin(second, 'c')()
  const unpinLarge = pin(first, 'large', 100)
  expect([dropped, cache.bytes]).toEqual([['b1', 'a1'], 110])
  unpinC()
  unpinLarge()
  pin(first, 'large', 100)()
  expect([dropped, cache.bytes]).toEqual([['b1', 'a1', 'c2'], 100])

  const unpinLost = pin(first, 'large', 100)
  cache.forget(first)
  unpinLost()
  expect(cache.bytes).toBe(0)
})
