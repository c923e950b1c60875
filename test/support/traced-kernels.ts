// The client's kernels as they are shipped, with a probe on every operand that could change how long they take.

import binaryen from 'assemblyscript/binaryen'
import { KERNELS } from '../../common/generated/wasm/kernels.js'

const SEE = { i32: 'call $see32', i64: 'call $see64' }
/** Looks at the operand under the top one, which has this type. */
const under = (type, see = SEE.i32) => `global.set $${type}\n${see}\nglobal.get $${type}`

/** The probe that goes before an instruction: on a condition, an address, or both operands of a division. */
function probeOf(instruction: string): string {
  const [type, operation] = instruction.split('.')
  if (/^(if|br_if|br_table|select)$/.test(instruction)) return SEE.i32
  if (/^load(?!.*_lane)/.test(operation)) return SEE.i32
  if (/^(load|store)/.test(operation)) return under(type)
  if (/^(div|rem)_/.test(operation)) return `${SEE[type]}\n${under(type, SEE[type])}`
  if (/^(memory|table)\.|^call_|^br_on|\.(div|sqrt)$/.test(instruction)) {
    throw new Error(`There is no probe for ${instruction}.`)
  }
  return ''
}

/** `trace` is a hash of all that the probes have seen, in order. */
const PROBES = `
  (global $trace (export "trace") (mut i64) (i64.const 0))
  (global $i32 (mut i32) (i32.const 0))
  (global $i64 (mut i64) (i64.const 0))
  (global $v128 (mut v128) (v128.const i64x2 0 0))
  (func $see64 (param $operand i64) (result i64)
    (global.set $trace
      (i64.rotl
        (i64.mul (i64.add (i64.xor (global.get $trace) (local.get $operand)) (i64.const 1)) (i64.const 0x9e3779b97f4a7c15))
        (i64.const 29)))
    (local.get $operand))
  (func $see32 (param $operand i32) (result i32)
    (i32.wrap_i64 (call $see64 (i64.extend_i32_u (local.get $operand)))))`

export function tracedKernels(): Uint8Array {
  const shipped = binaryen.readBinary(Buffer.from(KERNELS, 'base64'))
  shipped.setFeatures(binaryen.Features.All)
  // This form has one instruction to a line, and its last line closes the module.
  const lines = shipped.emitStackIR().trim().split('\n').slice(0, -1)
  const probed = lines.flatMap((line) => [probeOf(line.trim().split(' ')[0]), line])
  return binaryen.parseText([...probed, PROBES, ')'].join('\n')).emitBinary()
}
