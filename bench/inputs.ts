import { readInputs } from '../cli/files/inputs.js'
import type { ReadOptions } from '../cli/files/sample.js'
import { inFloat32 } from '../common/models/columns.js'
import type { InputDescription } from '../common/models/description.js'

export async function firstInputs(
  path: string,
  description: InputDescription,
  count: number,
  options?: ReadOptions,
): Promise<Float32Array[]> {
  const inputs: Float32Array[] = []
  for await (const entry of readInputs([path], description, options)) {
    if ('error' in entry) throw entry.error
    if (inputs.push(inFloat32(entry.input)) === count) break
  }
  return inputs
}
