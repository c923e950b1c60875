// Each elementwise operator in terms of a formula's primitives, as ONNX's specification defines it.

import type { Primitive } from '../../../common/formula.js'
import type { Operand } from '../pointwise.js'
import { isConstant, isInteger, numbersOf, type Tensor } from '../tensor.js'
import { isIntegerType } from '../weights.js'
import type { Call, Operators } from './call.js'

type Activation = (x: Tensor, call: Call) => Tensor

const relu = (x: Operand, { apply }: Call): Tensor => apply('max', x, 0)
const times = ({ apply }: Call, ...factors: Operand[]): Tensor =>
  factors.reduce((a, b) => apply('multiply', a, b)) as Tensor

/** x where it is positive, and α·(e^(x/β) − 1) elsewhere. */
function exponentialUnit(x: Tensor, call: Call, alpha: number, beta = 1): Tensor {
  const { apply } = call
  const curve = apply('subtract', apply('exp', apply('divide', apply('min', x, 0), beta)), 1)
  return apply('add', relu(x, call), times(call, curve, alpha))
}

function hardSigmoid(x: Tensor, call: Call, alpha: number, beta: number): Tensor {
  return relu(call.apply('min', call.apply('add', times(call, x, alpha), beta), 1), call)
}

/** A leaky ReLU as (1 − slope)·relu(x) + slope·x, so that a slope for each channel still takes one polynomial. */
function leaky(x: Tensor, call: Call, slope: Operand): Tensor {
  const { apply } = call
  return apply('add', times(call, relu(x, call), apply('subtract', 1, slope)), times(call, x, slope))
}

function gelu(x: Tensor, call: Call): Tensor {
  const { apply } = call
  const cubic = (): Tensor => apply('add', x, times(call, x, x, x, 0.044715))
  const curve =
    call.text('approximate', 'none') === 'tanh'
      ? apply('tanh', times(call, cubic(), Math.sqrt(2 / Math.PI)))
      : apply('erf', times(call, x, Math.SQRT1_2))
  return times(call, x, apply('add', curve, 1), 0.5)
}

function clip(x: Tensor, call: Call): Tensor {
  const [least, most] = ['min', 'max'].map((name, at) => call.inputs[at + 1] ?? call.attribute(name)?.f)
  const raised = least === undefined ? x : call.apply('max', x, least)
  return most === undefined ? raised : call.apply('min', raised, most)
}

function batchNormalization(x: Tensor, call: Call): Tensor {
  if (call.int('training_mode', 0) || call.node.output.length > 1)
    throw new Error('it is in training mode. Call model.eval() before exporting')
  const [gain, bias, mean, variance] = [1, 2, 3, 4].map((i) => numbersOf(call.input(i), 'statistics'))
  const scales = gain.map(
    (each, channel) => each / Math.sqrt(variance[channel] + call.float('epsilon', 1e-5)),
  )
  const shape = [gain.length, ...x.shape.slice(2).fill(1)]
  const shifts = bias.map((each, channel) => each - scales[channel] * mean[channel])
  return call.apply('add', times(call, x, { shape, values: scales }), { shape, values: shifts })
}

function cast(x: Tensor, integer?: boolean): Tensor {
  if (!integer) return isConstant(x) ? { shape: x.shape, values: x.values } : x
  return { shape: x.shape, values: numbersOf(x, 'argument').map(Math.trunc), integer }
}

/** Rounds to the nearest, with ties to even. */
function round(x: Tensor, call: Call): Tensor {
  const { apply } = call
  const raised = apply('add', x, 0.5)
  const nearest = apply('floor', raised)
  const isOdd = apply('subtract', nearest, times(call, apply('floor', times(call, nearest, 0.5)), 2))
  return apply('subtract', nearest, times(call, apply('equal', nearest, raised), isOdd))
}

/**
 * The remainder of constants, which exporters use on shapes. It has the divisor's sign or, under `fmod`, the
 * dividend's.
 */
function modulo(x: Tensor, call: Call): Tensor {
  if (!call.allInputs().every(isConstant))
    throw new Error(
      'it takes the remainder of a value that depends on the input, which no polynomial can follow',
    )
  const { apply } = call
  const divisor = call.input(1)
  const quotient = apply('divide', cast(x), divisor)
  const whole = call.int('fmod', 0) ? cast(quotient, true) : apply('floor', quotient)
  return apply('subtract', x, times(call, cast(whole), divisor))
}

const ACTIVATIONS: Record<string, Activation> = {
  BatchNormalization: batchNormalization,
  Cast: (x, call) => cast(x, isIntegerType(call.int('to', 0))),
  CastLike: (x, call) => cast(x, isInteger(call.input(1))),
  Ceil: (x, call) => times(call, call.apply('floor', times(call, x, -1)), -1),
  Celu: (x, call) => exponentialUnit(x, call, call.float('alpha', 1), call.float('alpha', 1)),
  Clip: clip,
  Elu: (x, call) => exponentialUnit(x, call, call.float('alpha', 1)),
  Gelu: gelu,
  Greater: (x, call) => call.apply('less', call.input(1), x),
  GreaterOrEqual: (x, call) => call.apply('equal', call.apply('less', x, call.input(1)), 0),
  HardSigmoid: (x, call) => hardSigmoid(x, call, call.float('alpha', 0.2), call.float('beta', 0.5)),
  HardSwish: (x, call) => times(call, x, hardSigmoid(x, call, 1 / 6, 0.5)),
  LeakyRelu: (x, call) => leaky(x, call, call.float('alpha', 0.01)),
  LessOrEqual: (x, call) => call.apply('equal', call.apply('less', call.input(1), x), 0),
  Mean: (_, call) => call.apply('divide', across(call, 'add'), call.inputs.length),
  Mish: (x, call) => times(call, x, call.apply('tanh', call.apply('softplus', x))),
  Mod: modulo,
  Neg: (x, call) => times(call, x, -1),
  Not: (x, call) => call.apply('equal', x, 0),
  PRelu: (x, call) => leaky(x, call, call.input(1)),
  Reciprocal: (x, call) => call.apply('divide', 1, x),
  Relu: relu,
  Round: round,
  Selu: (x, call) =>
    times(
      call,
      exponentialUnit(x, call, call.float('alpha', 1.6732632423543772)),
      call.float('gamma', 1.0507009873554805),
    ),
  Softsign: (x, { apply }) => apply('divide', x, apply('add', apply('abs', x), 1)),
  Swish: (x, call) => times(call, x, call.apply('sigmoid', times(call, x, call.float('alpha', 1)))),
  ThresholdedRelu: (x, call) => call.apply('choose', call.apply('less', call.float('alpha', 1), x), x, 0),
}

/** The operators that are a single primitive. */
const DIRECT: Record<string, Primitive> = {
  Abs: 'abs',
  Add: 'add',
  And: 'multiply',
  Atan: 'atan',
  Cos: 'cos',
  Div: 'divide',
  Equal: 'equal',
  Erf: 'erf',
  Exp: 'exp',
  Floor: 'floor',
  Less: 'less',
  Log: 'log',
  Mul: 'multiply',
  Or: 'max',
  Pow: 'power',
  Sigmoid: 'sigmoid',
  Sign: 'sign',
  Sin: 'sin',
  Softplus: 'softplus',
  Sqrt: 'sqrt',
  Sub: 'subtract',
  Tanh: 'tanh',
  Where: 'choose',
}

function across(call: Call, primitive: Primitive): Tensor {
  return call.allInputs().reduce((a, b) => call.apply(primitive, a, b))
}

export const ELEMENTWISE: Operators = Object.fromEntries([
  ...Object.entries(ACTIVATIONS).map(([name, apply]) => [name, (call: Call) => apply(call.input(0), call)]),
  ...Object.entries(DIRECT).map(([name, primitive]) => [
    name,
    (call: Call) => call.apply(primitive, ...call.allInputs()),
  ]),
  ['Max', (call: Call) => across(call, 'max')],
  ['Min', (call: Call) => across(call, 'min')],
  ['Sum', (call: Call) => across(call, 'add')],
])
