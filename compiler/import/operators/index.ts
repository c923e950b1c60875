// Which operators compile, and what to tell the model's owner about those that do not.

import { IDIOM_DOMAIN, IDIOMS } from '../ending/idioms.js'
import { ML_NORMALISERS, NORMALISERS } from '../ending/normalisers.js'
import { ENCODERS, onCategories } from '../pipeline/encoders.js'
import { ESTIMATORS } from '../pipeline/estimators.js'
import { PREPROCESSORS } from '../pipeline/preprocessors.js'
import type { Tensor } from '../tensor.js'
import { TRANSFORMER_DOMAINS } from '../transformer/operators.js'
import type { Call } from './call.js'
import { CONVOLUTIONS } from './convolution.js'
import { ELEMENTWISE } from './elementwise.js'
import { INDEXING } from './indexing.js'
import { PRODUCTS } from './linear.js'
import { POOLING } from './pooling.js'
import { REDUCTIONS } from './reductions.js'
import { RESIZING } from './resize.js'
import { CONSTANTS, RESHAPES } from './shapes.js'

const OPERATORS = new Map(
  [
    CONSTANTS,
    RESHAPES,
    INDEXING,
    ELEMENTWISE,
    PRODUCTS,
    REDUCTIONS,
    CONVOLUTIONS,
    POOLING,
    RESIZING,
    NORMALISERS,
  ].flatMap(Object.entries),
)

export const ML_DOMAIN = 'ai.onnx.ml'
const ML_OPERATORS = new Map([ENCODERS, ESTIMATORS, PREPROCESSORS, ML_NORMALISERS].flatMap(Object.entries))
const DOMAINS = new Map([
  ['', OPERATORS],
  ['ai.onnx', OPERATORS],
  [ML_DOMAIN, ML_OPERATORS],
  ...TRANSFORMER_DOMAINS,
  [IDIOM_DOMAIN, new Map(Object.entries(IDIOMS))],
])

const REFUSALS: [operators: RegExp, reason: string][] = [
  [
    /^IsNaN$/,
    'it branches on a missing number, as a QuantileTransformer does. Use bins or a PowerTransformer, after an imputer',
  ],
  [/^SVM/, 'Veil has no kernel machines. Use LinearSVC, LinearSVR or a perceptron'],
  [
    /Normalization$|^LRN$|LpPool$/,
    "it divides by, or takes a root of, each input's own statistics. Retrain with BatchNorm",
  ],
  [
    /^(Arg(Max|Min)|TopK|Hardmax)$/,
    'it picks a class, which Veil does itself. Export the model up to its logits',
  ],
  [/^(If|Loop|Scan|RNN|GRU|LSTM)$/, 'a program has no branches or loops. Export the model unrolled'],
  [/Quantize|^QLinear|Integer$/, 'it is quantised. Export the float32 model'],
]

export function runOperator(call: Call): Tensor[] {
  const { opType, domain } = call.node
  const isStandard = domain === '' || domain === 'ai.onnx'
  const operator = DOMAINS.get(domain)?.get(opType)
  if (operator) return [onCategories(call) ?? operator(call)].flat()
  const unknown = `Veil does not know this operator${isStandard ? '' : ` of ${domain}`}. See docs/model-owner.md for those that it does`
  throw new Error(REFUSALS.find(([operators]) => operators.test(opType))?.[1] ?? unknown)
}
