// Checks what the schema cannot about a stored program: that it can run, and that it matches its description.

import { isDeepStrictEqual } from 'node:util'
import { encodedWidth } from '../../common/models/columns.js'
import type { PhoenixDescription } from '../../common/models/description.js'
import { serverNoiseOf } from '../../common/models/noise.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import {
  type Constant,
  type Copies,
  type Instruction,
  KEY_KINDS,
  MAX_OPEN_REFRESHES,
  type NoiseSlots,
  type Pattern,
  type Program,
  refreshCutsOf,
  refreshRounds,
  resultsOf,
  usedSlots,
} from './program.js'
import { periodOfValues, slotFeaturesOf } from './slots.js'

/** Scales that were reached by different products differ by their rounding. */
const SCALE_TOLERANCE = 1e-12

/** The number of polynomials in an instruction's result. A `send` has no value, and so has none. */
type Polynomials = 0 | 2 | 3

function demand(condition: unknown, fault: string): asserts condition {
  if (!condition) throw new Error(fault)
}

export function isSameScale(left: number, right: number): boolean {
  return Math.abs(left / right - 1) <= SCALE_TOLERANCE
}

/** Throws an error that names the first fault. */
export function validateProgram(program: Program, description: PhoenixDescription): void {
  checkConstants(program, description)
  const sizes: Polynomials[] = []
  for (const [position, instruction] of program.instructions.entries()) {
    try {
      sizes.push(checkInstruction(instruction, sizes, program, description))
    } catch (cause) {
      throw new Error(`instruction ${position} (${instruction.op}) ${(cause as Error).message}`)
    }
  }
  const results = resultsOf(program)
  demand(
    results.every((position) => sizes[position] === 2),
    'the result is not a ciphertext of two polynomials',
  )
  demand(new Set(results).size === results.length, 'the result has one ciphertext twice')
  checkRefreshes(program, description)
  checkEnds(program, description)
  checkDraws(program, description)
}

function checkConstants({ constants, noise, smoothing }: Program, description: PhoenixDescription): void {
  const slots = usedSlots(description.encryption, description.upload.rows)
  const holds = (pattern: Pattern, units: number | undefined): boolean =>
    pattern.stride <= slots &&
    ('cycle' in pattern
      ? pattern.units === units && units <= pattern.cycle && pattern.reach <= pattern.stride
      : pattern.positions.length === units && slots % pattern.stride === 0)
  const isSound = (constant: Constant): boolean => {
    if (constant.kind === 'table') return slots % constant.period === 0
    if (constant.kind === 'blocks') {
      const { matrix, rows, columns } = constant
      const isPlaced = (position: number): boolean => position >= 0 && position < columns.length * slots
      return (
        holds(rows, matrix.rowGains.length) &&
        columns.length === matrix.columnGains.length &&
        columns.every(isPlaced)
      )
    }
    return constant.kind === 'vector'
      ? holds(constant.pattern, constant.values.length)
      : holds(constant.rows, constant.matrix.rowGains.length) &&
          holds(constant.columns, constant.matrix.columnGains.length)
  }

  demand(constants.every(isSound), 'a constant does not fit its array or the slots')
  demand(
    !smoothing || smoothing.columnGains.length === encodedWidth(description.input),
    "the noise's matrix does not fit the input",
  )
  const units = smoothing?.rowGains.length
  for (const slotted of noise) {
    const { period = slots } = slotted
    const isFitting =
      slotted.kind === 'draws'
        ? holds(slotted.pattern, units) &&
          (slotted.count + Number(slotted.afterMean)) * slotted.stride <= period
        : holds(slotted.pattern, slotted.matrix.rowGains.length) &&
          slotted.matrix.columnGains.length === units
    demand(isFitting && slots % period === 0, 'noise does not fit its array or the slots')
  }
}

function checkInstruction(
  instruction: Instruction,
  sizes: readonly Polynomials[],
  program: Program,
  { encryption, upload }: PhoenixDescription,
): Polynomials {
  const { op, primes, scale, operands } = instruction
  demand(
    (op === 'input') === sizes.length < upload.ciphertexts,
    'is out of place: a program starts with its input',
  )
  const arity =
    'offsets' in instruction
      ? Math.max(1, instruction.offsets.length)
      : ({ input: 0, add: 2, multiply: 2 }[op as string] ?? 1)
  demand(operands.length === arity, `has ${operands.length} operands`)
  demand(
    operands.every((operand) => operand < sizes.length),
    'reads a value that comes after it',
  )
  demand(primes <= encryption.primes.length, `has ${primes} primes of ${encryption.primes.length}`)

  const from = operands.map((operand) => program.instructions[operand])
  const size = Math.max(0, ...operands.map((operand) => sizes[operand])) as Polynomials
  demand(
    from.every((source) => (source.op === 'send') === (op === 'receive')),
    'confuses a value with a refresh',
  )
  const isLevel = {
    rescale: () => from[0].primes === primes + 1,
    drop: () => from[0].primes >= primes,
    receive: () => true,
  }[op as string]
  demand(
    isLevel?.() ?? from.every((source) => source.primes === primes),
    'is at another level than its operands',
  )
  const takesAnySize = ['input', 'add', 'addNumber', 'multiplyNumber', 'drop', 'receive'].includes(op)
  demand(takesAnySize || size === (op === 'relinearize' ? 3 : 2), `cannot take ${size} polynomials`)
  const hasScale = (expected: number): void => demand(isSameScale(scale, expected), 'has the wrong scale')

  switch (instruction.op) {
    case 'input':
      return 2
    case 'multiply':
      hasScale(from[0].scale * from[1].scale)
      return 3
    case 'rescale':
      hasScale(from[0].scale / encryption.primes[primes])
      return 2
    case 'receive':
      hasScale(from[0].scale / 2 ** (instruction.cut?.halvings ?? 0))
      return 2
    case 'multiplyNumber':
    case 'multiplyConstant':
    case 'multiplyDiagonals':
      demand(
        from.every((source) => isSameScale(source.scale, from[0].scale)) &&
          isEncodable(instruction, from[0].scale),
        'has the wrong scale',
      )
      break
    default:
      for (const source of from) hasScale(source.scale)
  }
  if ('constant' in instruction) checkConstantOf(instruction, program.constants[instruction.constant])
  if ('noise' in instruction) demand(program.noise[instruction.noise], 'names no noise')
  if ('key' in instruction) {
    demand(instruction.op in KEY_KINDS, 'takes no key')
    const key = encryption.keys[instruction.key]
    const kind = KEY_KINDS[instruction.op]
    demand(key?.kind === kind && key.primes >= primes, `has no ${kind} key for ${primes} primes`)
    return 2
  }
  return op === 'send' ? 0 : size
}

function checkConstantOf(instruction: Instruction, constant: Constant | undefined): void {
  if ('offsets' in instruction && constant?.kind === 'table') {
    const { period, values } = constant
    const isInTable = (row: number): boolean => (row + 1) * period <= values.length
    demand(instruction.first === 0 && instruction.offsets.every(isInTable), 'reads past its table')
    return
  }
  if ('offsets' in instruction && constant?.kind === 'blocks') return
  const kind = 'offsets' in instruction ? 'diagonals' : 'vector'
  demand(constant?.kind === kind, `names no ${kind} constant`)
}

/** Whether a factor can be encoded. It needs a scale of at least 1, unless it is a number that encodes to exactly 1. */
function isEncodable(instruction: Instruction, operandScale: number): boolean {
  const factorScale = instruction.scale / operandScale
  return factorScale >= 1 || ('number' in instruction && isSameScale(instruction.number * factorScale, 1))
}

function checkRefreshes({ instructions }: Program, description: PhoenixDescription): void {
  const { encryption, refreshes, refreshCuts } = description
  const open: number[] = []
  for (const [position, { op, operands, primes }] of instructions.entries()) {
    if (op === 'receive') demand(open.shift() === operands[0], 'refreshes are not received in the order sent')
    if (op !== 'send') continue
    demand(primes === REFRESH_PRIMES, `a refresh is sent at ${primes} primes`)
    demand(
      open.push(position) <= MAX_OPEN_REFRESHES,
      `more than ${MAX_OPEN_REFRESHES} refreshes are open at once`,
    )
  }
  demand(open.length === 0, 'a refresh is never received')
  demand(
    isDeepStrictEqual([refreshRounds(instructions), refreshCutsOf(instructions)], [refreshes, refreshCuts]),
    'its refreshes are not those described',
  )
  demand(
    refreshes.length === 0 ||
      encryption.keys.some((key) => key.kind === 'encryption' && key.primes === REFRESH_PRIMES),
    'it refreshes without an encryption key',
  )
}

function checkEnds(program: Program, { encryption, upload, packing, result }: PhoenixDescription): void {
  const { instructions, rows = 1 } = program
  const parts = resultsOf(program).map((position) => instructions[position])
  const isDescribed = (input: Instruction): boolean =>
    input.op === 'input' &&
    input.primes === upload.primes &&
    input.period === upload.period &&
    isSameScale(input.scale, packing.scale)
  demand(
    rows === upload.rows && instructions.slice(0, upload.ciphertexts).every(isDescribed),
    'its input is not the one described',
  )
  demand(
    parts.length === (result.ciphertexts ?? 1) &&
      parts.every(({ primes, scale }) => primes === result.primes && isSameScale(scale, result.scale)),
    'its result is not the one described',
  )
  const period = rows * periodOfValues(program, usedSlots(encryption, rows))
  demand((result.period ?? period) % period === 0, 'its result does not repeat as described')
}

/** Checks that each voter has a draw of its own, since the certificate's statistics hold only then. */
function checkDraws(program: Program, description: PhoenixDescription): void {
  const { instructions, noise, smoothing, copies } = program
  const { certificate } = description
  const added = instructions.flatMap((instruction) =>
    'noise' in instruction ? noise[instruction.noise] : [],
  )
  demand(
    Boolean(smoothing) === Boolean(serverNoiseOf(certificate)) &&
      Boolean(copies) === Boolean(certificate?.drawnByClient),
    'its noise does not go with its certificate',
  )
  if (copies) checkCopies(copies, program, description)
  const batches = (copies ?? added.filter((slotted) => slotted.kind === 'draws')).toSorted(
    (a, b) => a.first - b.first,
  )
  const partOf = ({ pattern }: NoiseSlots | Copies): number => ('part' in pattern ? pattern.part : 0)
  for (const part of batches.length > 0 ? new Set(batches.map(partOf)) : [0]) {
    const taken = { voting: 0, preselection: 0 }
    for (const batch of batches.filter((each) => partOf(each) === part)) {
      demand(batch.first === taken[batch.draws], `it skips or repeats ${batch.draws} draws`)
      taken[batch.draws] += batch.count
    }
    demand(
      taken.voting === (certificate?.samples ?? 0) &&
        [0, certificate?.preselectSamples].includes(taken.preselection),
      "it does not take the certificate's number of draws",
    )
  }
}

/** Checks that the description's packing, which the client follows, puts each copy where the program reads it. */
function checkCopies(
  copies: readonly Copies[],
  { instructions }: Program,
  description: PhoenixDescription,
): void {
  const { encryption, upload, packing, input, certificate } = description
  const slots = usedSlots(encryption)
  const fits = ({ count, pattern, period = slots }: Copies): boolean =>
    pattern.positions.length === encodedWidth(input) &&
    count * pattern.stride <= period &&
    slots % period === 0
  demand(
    copies.length === upload.ciphertexts && upload.rows === 1 && copies.every(fits),
    'its copies do not fit its input',
  )
  demand(
    isDeepStrictEqual(packing.slotFeatures, slotFeaturesOf(copies, certificate?.samples ?? 0, slots)),
    'its packing does not give each copy a block of its own',
  )
  const read = new Set(instructions.flatMap(({ operands }) => operands))
  demand(
    copies.every((_, position) => read.has(position)),
    'it leaves a ciphertext of copies unread',
  )
}
