// The flags and warnings of the readers reach each command.

import { expect, test } from 'vitest'
import { scoresModel } from '../support/models.js'
import { OnnxGraph } from '../support/onnx.js'
import { scratchFolder } from '../support/scratch.js'
import { modelsFolder, newFolder, runVeil, startServer } from '../support/server.js'

const { path, write } = scratchFolder()

test('compile and evaluate take the flag that their message names, and sum up warnings', async () => {
  const graph = new OnnxGraph(['n', 2])
  const network = write('net.onnx', graph.encode(graph.linear(graph.input, 2, 2)))
  const data = write('data.csv', `a;note;b;label\n${'1,250;";1;0\n2,500;";2;1\n'.repeat(4)}`)
  const commands = [
    [
      'compile',
      network,
      '--name',
      'm',
      '--features',
      'a,b',
      '--reveal',
      'scores',
      '--out',
      path(''),
      '--calibration',
      data,
    ],
    ['evaluate', path('m'), '--backend', 'clear', '--json', '--data', data],
  ]
  let outcome
  for (const command of commands) {
    expect(await runVeil(command)).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/data.csv:2.*--decimal/),
    })
    outcome = await runVeil([...command, '--decimal', 'comma'])
    expect(outcome).toMatchObject({ status: 0, stderr: expect.stringContaining('8 inputs have warnings') })
    expect(outcome.stderr.match(/quote is left open/g)).toHaveLength(5)
  }
  expect(JSON.parse(outcome.stdout).inputs).toBe(8)
})

test('predict prints a warning, and puts it in the JSON of its input', async () => {
  const { address } = await startServer(await modelsFolder(await scoresModel()))
  const rows = write(
    'rows.csv',
    Buffer.from('age,income,hours,region,note\n1,0,0,0,"\n0,1,0,0,ok', 'utf16le'),
  )
  const { status, stdout, stderr } = await runVeil(
    ['predict', rows, '--model', 'scores', '--json', '--encoding', 'utf-16le'],
    { VEIL_SERVER: address, VEIL_KEY_DIR: newFolder() },
  )
  const [first, second] = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  expect(first.warning).toMatch(/quote is left open/)
  expect(second.label).toBe('second')
  expect(second).not.toHaveProperty('warning')
  expect({ status, stderr }).toEqual({
    status: 0,
    stderr: expect.stringContaining(`Warning: ${rows}:2: A quote`),
  })
})
