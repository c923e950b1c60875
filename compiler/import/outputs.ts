// Which of a file's outputs is compiled.

import type { OnnxModel } from '../../common/onnx/protobuf.js'

export function chosenOutput({ graph }: OnnxModel, wanted: string | undefined): string {
  const names = graph.output.map(({ name }) => name)
  const listed = names.map((name) => JSON.stringify(name)).join(', ')
  if (names.length === 0) throw new Error('the file is damaged: it has no output')
  if (wanted === undefined && names.length > 1)
    throw new Error(`it has ${names.length} outputs, ${listed}. Choose one with --model-output`)
  if (wanted !== undefined && !names.includes(wanted))
    throw new Error(`it has no output ${JSON.stringify(wanted)}. For --model-output it has ${listed}`)
  return wanted ?? names[0]
}
