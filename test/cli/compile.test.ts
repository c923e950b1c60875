// `veil compile` and `veil evaluate` as real processes.

import { spawnSync } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import sharp from 'sharp'
import { beforeAll, describe, expect, test } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { readInput } from '../../sdk/input.js'
import { OnnxGraph } from '../support/onnx.js'
import { scratchFolder } from '../support/scratch.js'

const { path, write } = scratchFolder()

function veil(command: string, input?: string) {
  const args = [packagePath('dist', 'cli', 'main.js'), ...command.split(' ')]
  return spawnSync(process.execPath, args, { cwd: path(''), input, encoding: 'utf8' })
}

function succeed(command: string, input?: string) {
  const { status, stdout, stderr } = veil(command, input)
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' })
  return stdout
}

function writeModel(name: string, shape: number[], build: (g: OnnxGraph, x: string) => string) {
  const graph = new OnnxGraph(['n', ...shape])
  write(name, graph.encode(build(graph, graph.input)))
}

const describeModel = (name: string) => JSON.parse(readFileSync(path(`models/${name}/model.json`), 'utf8'))

describe('a tabular model', () => {
  const COMPILE = 'compile loans.onnx --name loans --calibration train.csv --out models --labels deny,grant'
  const FAIRNESS = '--sigma Debt=0,income=0.1 --samples 32 --plans light'

  beforeAll(() => {
    // The one logit is income² − debt².
    writeModel('loans.onnx', [2], (g, x) =>
      g.op('Sigmoid', [g.op('MatMul', [g.square(x), g.floats([2, 1], [1, -1])])]),
    )
    writeModel('argmax.onnx', [2], (g, x) => g.op('Hardmax', [x]))
    write('train.csv', 'income,debt,label\n1,5,0\n5,1,1\n2,4,0\n4,2,1\n')
    write('wide.csv', 'income,debt,age\n1,5,30\n')
    write('cut.onnx', readFileSync(path('loans.onnx')).subarray(0, 50))
    expect(veil(`${COMPILE} ${FAIRNESS}`)).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/individual fairness.*of 32 votes.*Wrote models.loans/s),
      stderr: expect.stringMatching(/last sigmoid is left out/),
    })
  })

  test("takes its features from the calibration table, and each one's σ by name", () => {
    expect(describeModel('loans')).toMatchObject({
      labels: ['deny', 'grant'],
      input: { shape: [2], features: ['income', 'debt'] },
      certificate: {
        noise: { guarantee: 'fairness', sigma: [0.1, 0] },
        samples: 32,
        tau: 0.76,
        alpha: 0.001,
      },
    })
  })

  test('is evaluated from standard input, with a report', () => {
    // Two right, one wrong, one on the boundary, and one past the limit.
    const data = 'Debt;Label;Income\n1,5;grant;4,5\n5;0;1\n1;deny;5\n3;deny;2,999999\nnot;read;at all\n'
    const output = succeed('evaluate models/loans --data - --limit 4 --json --report report.html', data)
    expect(JSON.parse(output)).toMatchObject({
      plan: 'light',
      inputs: 4,
      cleanAccuracy: 0.75,
      certified: 0.75,
      certifiedAccuracy: 0.5,
      agreement: 1,
      unsound: 0,
    })
    expect(readFileSync(path('report.html'), 'utf8')).toMatch(/<h1>loans<.*<svg.*grant/s)
  })

  test.each([
    [`${COMPILE.replace('loans.onnx', 'argmax.onnx')} --sigma 1`, /"\/0\/Hardmax".*up to its logits/],
    [`${COMPILE.replace('loans.onnx', 'cut.onnx')} --sigma 1`, /cut.onnx is damaged/],
    [`${COMPILE} --sigma 1 --calibration wide.csv`, /wide.csv: .*3 columns.*takes 2/],
    [`${COMPILE} --sigma income=1`, /leaves out "debt"/],
    [`${COMPILE} --sigma 1 --samples 10`, /never certify.*at least 26/],
    [`${COMPILE} --sigma 1 --uniform 1`, /cannot be used with/],
    [`${COMPILE} --sigma 1 --plans light,heavy`, /"heavy" is not one of light, one-round/],
    [COMPILE, /--sigma or --uniform/],
    ['evaluate models/loans --data train.csv --plan one-round', /loans has no one-round plan, only light/],
    ['evaluate models --data train.csv', /models is not the folder of a compiled model/],
  ])('`veil %s` is refused, and leaves the model as it was', (command, message) => {
    const files = () =>
      readdirSync(path('models/loans')).map((file) => [file, readFileSync(path(`models/loans/${file}`))])
    const [before, folders] = [files(), readdirSync(path('models'))]
    expect(veil(command)).toMatchObject({ status: 2, stdout: '', stderr: expect.stringMatching(message) })
    expect([files(), readdirSync(path('models'))]).toEqual([before, folders])
  })
})

describe('an image model', () => {
  const COMPILE = 'compile shade.onnx --calibration shades --out models'

  beforeAll(async () => {
    writeModel('shade.onnx', [1, 2, 2], (g, x) =>
      g.op('Gemm', [
        g.op('Flatten', [g.op('GlobalAveragePool', [x])]),
        g.floats([1, 2], [-1, 1]),
        g.floats([2], [1, 0]),
      ]),
    )
    for (const [name, background] of Object.entries({
      'dark/a': '#111',
      'dark/b': '#ddd',
      'light/a': '#eee',
      'light/b': '#fff',
    }))
      write(
        `shades/${name}.png`,
        await sharp({ create: { width: 9, height: 9, channels: 3, background } })
          .png()
          .toBuffer(),
      )
  })

  test('takes its labels from class folders, and reveals scores without noise', () => {
    expect(veil(`${COMPILE} --name scores --reveal scores`)).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('"dark", "light"'),
    })
    expect(describeModel('scores')).toMatchObject({
      labels: ['dark', 'light'],
      input: { shape: [1, 2, 2], min: [0], max: [1] },
    })
    expect(describeModel('scores').certificate).toBeUndefined()
    expect(succeed('evaluate models/scores --data shades --backend clear')).toMatch(
      /Inputs +4\n.*Accuracy +75.00%/s,
    )
  })

  test('prints its plans as JSON, and its passes beside them', () => {
    const { stdout, stderr } = veil(`${COMPILE} --name printed --reveal scores --json --print-passes`)
    const { version, plans, misfits } = JSON.parse(stdout)
    expect([version, misfits]).toEqual([describeModel('printed').version, []])
    expect(plans).toMatchObject(['one-round', 'light'].map((plan) => ({ plan, rounds: 1, depth: 1 })))
    // At two 30-bit primes: the whole of c₁, and the part of c₀ that scores with a period of 1024 need.
    expect(plans[0].bytesReceived).toBe((2 * (2 ** 13 + 2 * 1024) * 30) / 8)
    expect(stderr).toMatch(
      /== import\n%0 = input : \[2, 2\].*= matmul.*== fuse.*== calibrate.*== light: lay out.*= rotate %\d+ with key/s,
    )
  })

  test('refuses image files until it knows black and white, and then reads them as the same numbers', () => {
    write(
      'normalised.json',
      JSON.stringify([
        [-0.5, -0.5, 0, 1],
        [2.5, 2, 2.5, 1],
      ]),
    )
    const numbers = `${COMPILE} --name normalised --reveal scores --plans light --replace --calibration normalised.json`
    const evaluate = 'evaluate models/normalised --data shades --backend clear'
    expect(veil(numbers)).toMatchObject({ status: 0, stderr: expect.stringContaining('--pixel-range') })
    expect(veil(evaluate)).toMatchObject({ status: 2, stderr: expect.stringContaining('black and white') })

    succeed(`${numbers} --pixel-range -0.5,2.75`)
    const { input } = describeModel('normalised')
    const bytes = { data: Uint8Array.of(0, 255, 51, 0), width: 2, height: 2, channels: 1 }
    expect(readInput(input, bytes)).toEqual(Float32Array.of(-0.5, 2.75, 0.15, -0.5))
    expect(veil(`${numbers} --pixel-range 0:1,0:1,0:1`).stderr).toContain('3 channels, and the input has 1')
    expect(veil(`${numbers} --pixel-range 1,1`).stderr).toContain('Give BLACK,WHITE')
  })

  test('takes uniform noise, a range and the settings of its test', () => {
    succeed(
      `${COMPILE} --name l1 --labels a,b --uniform 0.5 --input-range -1,1 --tau 0.6 --alpha 0.01 --plans light --samples 16 --preselect-samples 4`,
    )
    expect(describeModel('l1')).toMatchObject({
      input: { min: [-1], max: [1] },
      certificate: { noise: { guarantee: 'l1', halfWidth: 0.5 }, tau: 0.6, alpha: 0.01, preselectSamples: 4 },
    })
  })
})
