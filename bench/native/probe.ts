// The bare NTT, and the machine's peak rate of modular products. Each is the best of many runs.

import { execFile } from 'node:child_process'
import { mkdir } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { packagePath } from '../../common/paths.js'
import type { InstructionSet } from '../../engine/evaluators/native/addon.js'
import { COMPILE_FLAGS, runCompiler, SOURCE_FOLDER } from '../../engine/evaluators/native/compiler.js'

export interface KernelProbe {
  /** One forward NTT of one cached row, on one thread. */
  readonly transformSeconds: number
  /** Modular multiplications by a constant, in registers, on all the threads. */
  readonly multiplicationsPerSecond: number
}

let building: Promise<string> | undefined

async function buildProbe(): Promise<string> {
  await mkdir(packagePath('build'), { recursive: true })
  const program = packagePath('build', 'probe')
  const units = ['memory.cpp', 'ring.cpp', 'thread_pool.cpp', 'kernels/dispatch.cpp']
  const sources = [
    packagePath('bench', 'native', 'probe.cpp'),
    ...units.map((unit) => join(SOURCE_FOLDER, unit)),
  ]
  await runCompiler([...COMPILE_FLAGS, '-iquote', SOURCE_FOLDER, ...sources, '-o', program])
  return program
}

/** The first call compiles the probe. */
export async function probeKernels(options: {
  ringDegree: number
  instructions: InstructionSet
  threads: number
}): Promise<KernelProbe> {
  building ??= buildProbe()
  const args = [options.ringDegree, options.instructions, options.threads].map(String)
  return JSON.parse((await promisify(execFile)(await building, args)).stdout)
}
