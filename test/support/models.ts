// Tiny models with real 128-bit parameters, made by the real compiler.

import { compile } from '../../compiler/compile.js'
import { chainOf } from '../../compiler/graph/chain.js'
import { versioned } from '../../compiler/store/encode.js'
import { compiledModel } from '../../compiler/store/model.js'
import { planOf } from '../../engine/model/model.js'

export const FEATURES = ['age', 'income', 'hours', 'region']

function layer(inputs, weights, activation?) {
  const outputs = weights.length / inputs
  return {
    inputs,
    outputs,
    weights: Float64Array.from(weights),
    bias: new Float64Array(outputs),
    activation: activation?.map((coefficient) => new Float64Array(outputs).fill(coefficient)),
  }
}

async function compileTiny({ layers, ...options }) {
  const corners = Array.from({ length: 16 }, (_, bits) => ({
    input: Float32Array.from(FEATURES, (_, feature) => (bits >> feature) & 1),
  }))
  const defaults = {
    inputShape: [4],
    features: FEATURES,
    inputRange: [0, 1],
    calibration: corners,
    bulk: false,
  }
  return (await compile({ ...defaults, network: chainOf(layers), ...options })).model
}

/**
 * A model that answers in milliseconds. Its scores are gain · (x₀², x₁², (x₂ + x₃)²), and each gain is another version.
 */
export function scoresModel({ name = 'scores', gain = 1, ...options } = {}) {
  const layers = [
    layer(4, [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1], [0, 0, 1]),
    layer(3, [gain, 0, 0, 0, gain, 0, 0, 0, gain]),
  ]
  return compileTiny({ name, layers, labels: ['first', 'second', 'third'], ...options })
}

/** Says "yes" when age exceeds income. Its keys are large, and a prediction has many steps. */
export function verdictModel({ name = 'verdict', noise = { guarantee: 'l2', sigma: 0.1 }, ...options } = {}) {
  const certificate = { noise, tau: 0.76, alpha: 0.001, samples: 32, preselectSamples: 8, argmax: 'minimax' }
  return compileTiny({
    name,
    layers: [layer(4, [1, -1, 0, 0])],
    labels: ['no', 'yes'],
    certificate,
    ...options,
  })
}

/** A copy of one of the model's plans, with unused rotation keys at these numbers of primes. */
export function withSpareKeys(model, name, planName, levels) {
  const plan = planOf(model, planName)
  const { encryption } = plan.description
  const spare = levels.map((primes, index) => ({
    kind: 'rotation',
    step: 101 + 2 * index,
    primes,
    specialPrimes: 1,
  }))
  const keys = [...encryption.keys, ...spare]
  const description = { ...plan.description, name, encryption: { ...encryption, keys } }
  return versioned(compiledModel(model, [{ ...plan, description }]))
}

/** A model whose keys are quick to make, and have three parts if they go as one set. */
export const withThreeParts = (model, name) => withSpareKeys(model, name, 'one-round', Array(20).fill(5))
