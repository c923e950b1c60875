import { compile } from '../../compiler/compile.js'
import { chainOf } from '../../compiler/graph/chain.js'
import { inputWidth } from '../../compiler/graph/network.js'
import { gaussians, seededRandom, uniforms } from '../../engine/math/random.js'

/** The layers of a seeded network of these widths, whose hidden units have polynomials of this degree. */
export function randomNetwork(widths, seed = 'network', degree = 2) {
  const random = seededRandom(seed)
  return widths.slice(1).map((outputs, layer) => {
    const inputs = widths[layer]
    const weights = gaussians(random, inputs * outputs).map((value) => (2 * value) / Math.sqrt(inputs))
    // Centred on the middle of the inputs, so that no class always wins.
    const bias = new Float64Array(outputs).map(
      (_, output) =>
        -weights.subarray(output * inputs, (output + 1) * inputs).reduce((a, b) => a + b) / (layer ? 10 : 2),
    )
    const activation = Array.from({ length: degree + 1 }, (_, power) =>
      uniforms(random, outputs).map((value) => (power ? (0.5 + value) / power ** 2 : value / 10)),
    )
    return { inputs, outputs, weights, bias, ...(layer < widths.length - 2 && { activation }) }
  })
}

export function randomInputs(features, count, seed = 'inputs') {
  const random = seededRandom(seed)
  return Array.from({ length: count }, () => ({
    input: Float32Array.from(uniforms(random, features)),
    label: 0,
  }))
}

export function certificateOf(settings = {}) {
  const noise = { guarantee: 'l2', sigma: 0.05 }
  return { noise, tau: 0.76, alpha: 0.001, samples: 64, preselectSamples: 8, argmax: 'minimax', ...settings }
}

/** Compiles a graph, or the layers of a chain, on random calibration data. */
export function compileNetwork(given, certificate, options = {}) {
  const network = Array.isArray(given) ? chainOf(given) : given
  const inputs = inputWidth(network)
  const calibration = randomInputs(inputs, 150, 'calibration')
  return compile({
    network,
    inputShape: [inputs],
    name: 'test',
    calibration,
    certificate,
    bulk: false,
    ...options,
  })
}

/** Its logits are its inputs, so a test can ask for any logits. */
export function identityNetwork(classes) {
  const weights = new Float64Array(classes * classes).map((_, index) => Number(index % (classes + 1) === 0))
  return [{ inputs: classes, outputs: classes, weights, bias: new Float64Array(classes) }]
}
