// SEAL 4.1's uncompressed byte format. node-seal's SEAL predates the hardening of its parser, so it is never given
// a peer's bytes: everything that it loads is built here, from residues that have been checked.

import { viewOf } from '../bytes.js'
import type { NttResidues, SeededCiphertext } from '../ckks/residues.js'
import { SEED_BYTES } from '../ckks/sizes.js'
import { VeilError } from '../errors.js'

/** One level of a context: SEAL's hash of its parameters, and the shape of a polynomial there. */
export interface Level {
  readonly id: BigUint64Array
  readonly ringDegree: number
  readonly rows: number
}

/** Magic number, header size, version 4.1, no compression, two reserved bytes. The object's size follows. */
const HEADER_START = [0x5e, 0xa1, 0x10, 4, 1, 0, 0, 0]
const WORD_BYTES = 8
const HEADER_BYTES = HEADER_START.length + WORD_BYTES
const ID_BYTES = 4 * WORD_BYTES
const ARRAY_PREFIX_BYTES = HEADER_BYTES + WORD_BYTES
const PLAINTEXT_PREFIX_BYTES = HEADER_BYTES + ID_BYTES + 2 * WORD_BYTES
const CIPHERTEXT_PREFIX_BYTES = HEADER_BYTES + ID_BYTES + 1 + 5 * WORD_BYTES
const SEED_RECORD_BYTES = HEADER_BYTES + 1 + SEED_BYTES
const BLAKE2XB = 1
const NTT_FORM = 1

/** Veil tracks scales itself, so SEAL sees this one everywhere, and its checks of scales always pass. */
export const UNIT_SCALE = 1

function plaintextBytes({ rows, ringDegree }: Level): number {
  return PLAINTEXT_PREFIX_BYTES + arrayBytes(rows * ringDegree)
}

/** Writes a plaintext, or at the key level a secret key, which has the same format. `target` must be all zeros. */
export function writePlaintext(
  level: Level,
  residues: NttResidues,
  target: Uint8Array = new Uint8Array(plaintextBytes(level)),
): Uint8Array {
  const writer = new Writer(target)
  writer.header(writer.bytes.length).id(level).word(residues.length).float(UNIT_SCALE).array(residues)
  return writer.bytes
}

/** Writes a ciphertext. With a seed, `residues` holds only c₀. */
export function writeCiphertext(level: Level, residues: NttResidues, seed?: Uint8Array): Uint8Array {
  const writer = new Writer(new Uint8Array(ciphertextBytes(residues.length, seed !== undefined)))
  return writer.ciphertext(level, residues, seed).bytes
}

/** A set of switching keys that has one key, at `index`, with a digit for each prime but the special one. */
export function writeSwitchingKey(
  level: Level,
  index: number,
  digits: Iterable<SeededCiphertext>,
): Uint8Array {
  const digitCount = level.rows - 1
  const digitsBytes = digitCount * ciphertextBytes(level.rows * level.ringDegree, true)
  const writer = new Writer(new Uint8Array(HEADER_BYTES + ID_BYTES + (index + 2) * WORD_BYTES + digitsBytes))
  writer
    .header(writer.bytes.length)
    .id(level)
    .word(index + 1)
  for (let absent = 0; absent < index; absent++) writer.word(0)
  writer.word(digitCount)
  for (const { residues, seed } of digits) writer.ciphertext(level, residues, seed)
  return writer.bytes
}

// The readers take what node-seal itself has just saved, and check only that it has the layout expected.

export function readPlaintext(bytes: Uint8Array, target?: NttResidues): NttResidues {
  return readArray(bytes, PLAINTEXT_PREFIX_BYTES, target)
}

export function readCiphertext(bytes: Uint8Array): NttResidues {
  return readArray(bytes, CIPHERTEXT_PREFIX_BYTES)
}

function readArray(bytes: Uint8Array, start: number, target?: NttResidues): NttResidues {
  const view = viewOf(bytes)
  if (!HEADER_START.every((byte, index) => bytes[start + index] === byte)) throw unknownLayout()
  const length = view.getUint32(start + HEADER_BYTES, true)
  if (start + arrayBytes(length) !== bytes.length) throw unknownLayout()
  const residues = target ?? new Uint32Array(length)
  for (let index = 0, offset = start + ARRAY_PREFIX_BYTES; index < length; index++, offset += WORD_BYTES) {
    residues[index] = view.getUint32(offset, true)
  }
  return residues
}

function unknownLayout(): VeilError {
  return new VeilError('INTERNAL', "node-seal saved something that is not in SEAL 4.1's uncompressed format.")
}

function arrayBytes(length: number): number {
  return ARRAY_PREFIX_BYTES + length * WORD_BYTES
}

function ciphertextBytes(length: number, seeded: boolean): number {
  return CIPHERTEXT_PREFIX_BYTES + arrayBytes(length) + (seeded ? SEED_RECORD_BYTES : 0)
}

/** Writes SEAL's 64-bit words into zeroed bytes. Veil's all fit in 32 bits, so only the lower halves are written. */
class Writer {
  private readonly view: DataView
  private offset = 0

  constructor(readonly bytes: Uint8Array) {
    this.view = viewOf(bytes)
  }

  raw(bytes: ArrayLike<number>): this {
    this.bytes.set(bytes, this.offset)
    return this.advance(bytes.length)
  }

  word(value: number): this {
    this.view.setUint32(this.offset, value, true)
    return this.advance(WORD_BYTES)
  }

  float(value: number): this {
    this.view.setFloat64(this.offset, value, true)
    return this.advance(WORD_BYTES)
  }

  header(objectBytes: number): this {
    return this.raw(HEADER_START).word(objectBytes)
  }

  id({ id }: Level): this {
    return this.raw(new Uint8Array(id.buffer, id.byteOffset, ID_BYTES))
  }

  array(residues: NttResidues): this {
    const { view, offset } = this.header(arrayBytes(residues.length)).word(residues.length)
    for (let index = 0; index < residues.length; index++) {
      view.setUint32(offset + index * WORD_BYTES, residues[index], true)
    }
    return this.advance(residues.length * WORD_BYTES)
  }

  ciphertext(level: Level, residues: NttResidues, seed?: Uint8Array): this {
    const polynomials = seed ? 2 : residues.length / (level.rows * level.ringDegree)
    const correctionFactor = 1
    this.header(ciphertextBytes(residues.length, seed !== undefined))
      .id(level)
      .raw([NTT_FORM])
    this.word(polynomials).word(level.ringDegree).word(level.rows)
    this.float(UNIT_SCALE).word(correctionFactor).array(residues)
    return seed ? this.header(SEED_RECORD_BYTES).raw([BLAKE2XB]).raw(seed) : this
  }

  private advance(bytes: number): this {
    this.offset += bytes
    return this
  }
}
