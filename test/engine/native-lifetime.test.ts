import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { basename, join } from 'node:path'
import { promisify } from 'node:util'
import { Worker } from 'node:worker_threads'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { digitCount } from '../../common/ckks/keys.js'
import { digitBytes } from '../../common/ckks/sizes.js'
import { keyMemoryBytes } from '../../engine/evaluators/key-memory.js'
import { findOrBuildAddon } from '../../engine/evaluators/native/compiler.js'
import { openNativeEvaluator } from '../../engine/evaluators/native/index.js'
import { resolveEvaluator } from '../../engine/evaluators/select.js'
import { insecureParameters, wholeShape } from '../support/ckks.js'

const addonPath = await findOrBuildAddon()

describe('building', () => {
  let folder: string
  beforeEach(async () => {
    folder = await mkdtemp(join(tmpdir(), 'veil-native-'))
  })
  afterEach(async () => {
    vi.unstubAllEnvs()
    vi.doUnmock('../../engine/evaluators/native/compiler.js')
    await rm(folder, { recursive: true })
  })

  /** Stands in for the compiler, which is too slow to run again here. */
  async function useCompiler(script: string) {
    await writeFile(join(folder, 'compiler.sh'), script)
    vi.stubEnv('CXX', `sh ${join(folder, 'compiler.sh')}`)
  }

  test('racing builds leave one whole file, in the first folder that can be written', async () => {
    await useCompiler('for output; do :; done; echo whole > "$output"')
    const folders = [join(folder, 'compiler.sh', 'under a file'), join(folder, 'cache')]
    const paths = await Promise.all([findOrBuildAddon(folders), findOrBuildAddon(folders)])
    expect(paths).toEqual(Array(2).fill(join(folders[1], basename(addonPath))))
    expect(await readdir(folders[1])).toEqual([basename(addonPath)])
    expect(await readFile(paths[0], 'utf8')).toBe('whole\n')
  })

  test('a failed build quotes the first error and leaves nothing', async () => {
    await useCompiler('printf "In file a.h:\\na.h:1: error: no span\\nmore\\n" >&2; exit 1')
    await expect(findOrBuildAddon([join(folder, 'cache')])).rejects.toThrow(/\(a\.h:1: error: no span\)\.$/)
    expect(await readdir(join(folder, 'cache'))).toEqual([])
  })

  test('a prebuilt add-on needs no compiler', async () => {
    vi.stubEnv('CXX', join(folder, 'missing'))
    expect(await findOrBuildAddon()).toBe(addonPath)
    expect(await resolveEvaluator('auto')).toEqual({ name: 'native', instructions: expect.any(String) })
  })

  test('with neither, auto gives reference and a reason, and native is refused', async () => {
    vi.stubEnv('CXX', join(folder, 'missing'))
    vi.resetModules()
    vi.doMock('../../engine/evaluators/native/compiler.js', () => ({
      findOrBuildAddon: () => findOrBuildAddon([folder]),
    }))
    const select = await import('../../engine/evaluators/select.js')
    const reason = /^The native evaluator cannot be built: there is no C\+\+ compiler named .*$/
    expect(await select.resolveEvaluator('auto')).toEqual({
      name: 'reference',
      fallbackReason: expect.stringMatching(reason),
    })
    await expect(select.resolveEvaluator('native')).rejects.toThrow(reason)
  })
})

describe('memory', () => {
  const parameters = insecureParameters(2 ** 14, 8)
  const inputBytes = 64 + (8 * 2 ** 14 * 30) / 8
  /** Each ciphertext takes a megabyte. */
  const CIPHERTEXTS = 150
  const megabytes = () => process.memoryUsage.rss() / 2 ** 20

  test('closing frees what was never released', async () => {
    const evaluator = await openNativeEvaluator(parameters)
    const input = evaluator.importFresh(new Uint8Array(inputBytes), wholeShape(parameters))
    for (let count = 0; count < CIPHERTEXTS; count++) evaluator.add(input, input)
    evaluator.finish()
    const holding = megabytes()
    evaluator.close()
    expect(holding - megabytes()).toBeGreaterThan(0.9 * CIPHERTEXTS)
  })

  test('loaded keys take the memory that is reckoned for them', async () => {
    const evaluator = await openNativeEvaluator(parameters)
    const spec = { kind: 'rotation', step: 1, primes: 7, specialPrimes: 2 } as const
    const digits = Array(digitCount(spec)).fill(new Uint8Array(digitBytes(parameters, spec)))
    const keys = Array.from({ length: 30 }, () => evaluator.importKey(spec, digits))
    const holding = megabytes()
    for (const key of keys) evaluator.release(key)
    const reckoned = (keys.length * keyMemoryBytes(parameters, spec)) / 2 ** 20
    expect((holding - megabytes()) / reckoned).toBeCloseTo(1, 1)
    evaluator.close()
  })

  const workerData = {
    addonPath,
    chain: [...parameters.primes, parameters.specialPrime],
    inputBytes,
    CIPHERTEXTS,
  }
  const openInChild = `
    const { Evaluator, instructionSets } = require(data.addonPath)
    globalThis.evaluator = new Evaluator(2 ** 14, Uint32Array.from(data.chain), instructionSets[0], 2)
    const input = evaluator.importFresh(new Uint8Array(data.inputBytes), 8, 8, 2 ** 13, 0)`

  test('workers compute side by side, and one that is terminated at work frees its memory', async () => {
    const source = `
      const { workerData: data, parentPort } = require('node:worker_threads')
      ${openInChild}
      const integers = new Uint32Array(3 * 8).fill(1, 0, 2 * 8)
      let sum = input
      for (let count = 0; count < data.CIPHERTEXTS; count++)
        sum = evaluator.sumTerms(Float64Array.of(sum, 0, input, 0), integers)
      const bytes = new Uint8Array(2 * (data.inputBytes - 64))
      evaluator.exportCiphertext(sum, bytes)
      parentPort.postMessage(bytes)
      for (;;) evaluator.release(evaluator.divide(input, 1))`
    const workers = [0, 1].map(() => new Worker(source, { eval: true, workerData }))
    const results = await Promise.all(workers.map((worker) => once(worker, 'message')))
    const holding = megabytes()
    await Promise.all(workers.map((worker) => worker.terminate()))
    expect(holding - megabytes()).toBeGreaterThan(0.9 * CIPHERTEXTS * workers.length)

    const evaluator = await openNativeEvaluator(parameters)
    const input = evaluator.importFresh(new Uint8Array(inputBytes), wholeShape(parameters))
    const expected = evaluator.exportCiphertext(evaluator.multiplyInteger(input, BigInt(CIPHERTEXTS + 1)))
    for (const [bytes] of results) expect(Buffer.compare(bytes, expected)).toBe(0)
  })

  test('an evaluator left open does not keep the process alive', async () => {
    const source = `const data = ${JSON.stringify(workerData)}; ${openInChild}; console.log('done')`
    expect((await promisify(execFile)(process.execPath, ['-e', source])).stdout).toBe('done\n')
  })
})
