// The manual's export recipe on real pipelines. Read by Veil, each file must give what its own library predicts.

import { readdirSync, readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { readInputs } from '../../cli/files/inputs.js'
import { encodeRow } from '../../common/models/columns.js'
import { packagePath } from '../../common/paths.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { answerOf } from '../../compiler/import/compare.js'
import { importOnnx } from '../../compiler/import/import.js'
import { collect } from '../support/files.js'
import { scratchFolder } from '../support/scratch.js'
import { lacksTool, toolPath } from '../support/tools.js'
import { Shell } from './shell.js'

const { path } = scratchFolder()
const isSkipped = lacksTool('tables-python')
if (!isSkipped) {
  const shell = new Shell(path(''), { PYTHONPATH: packagePath(''), PYTHONDONTWRITEBYTECODE: '1' })
  await shell.run(`${toolPath('tables-python')} ${packagePath('test/release/pipelines.py')}`)
}
const names = readdirSync(path('')).flatMap((file) => /^(.*)\.onnx$/.exec(file)?.[1] ?? [])

test.skipIf(isSkipped)('every pipeline was exported', () => {
  expect(names).toHaveLength(20)
})

test.skipIf(isSkipped)('what a converter gets wrong is refused', () => {
  const refusals = JSON.parse(readFileSync(path('refusals.json'), 'utf8'))
  expect(refusals).toEqual(new Array(3).fill(expect.stringContaining('agrees with the model on')))
})

test.each(names)('%s', async (name) => {
  const model = await importOnnx(path(`${name}.onnx`), { reveal: 'scores' })
  const { inputShape: shape, features, columns } = model
  const input = { shape, features, columns, min: [-1e9], max: [1e9] }
  const entries = await collect(readInputs([path(`${name}.csv`)], input))
  expect(entries.filter((entry) => 'error' in entry || entry.warning)).toEqual([])
  const rows = entries.map((entry) => entry.input)
  await checkAgainstRuntime(model, rows.slice(0, 32))

  const network = new PlainNetwork(model.network)
  const expected = JSON.parse(readFileSync(path(`${name}.json`), 'utf8'))
  // Without a link, a classifier's answers would have no probabilities.
  expect(model.link !== undefined).toBe(expected[0].length > 1)
  expect(rows.map((row) => answerOf(model, network.logits(encodeRow(input, row))))).toEqual(
    expected.map((values) => values.map((value) => expect.closeTo(value, 3))),
  )
})
