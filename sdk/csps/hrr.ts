// 2D holographic reduced representations, from Alam, Raff, Oates and Holt, "Deploying Convolutional Networks on
// Untrusted Platforms Using 2D Holographic Reduced Representations", ICML 2022. F is each channel's 2D transform.
//
// Surprises:
// - Binding is not encryption. A secret's spectrum has magnitude 1 throughout, so bind(x, s) shows |F(x)| exactly.
// - One known pair of x and bind(x, s) gives s away, so a secret is good for one use.

import { refuse } from '../../common/errors.js'
import { featureCount, MAX_FEATURES } from '../../common/models/description.js'
import { multiply } from './fourier/line.js'
import { PlaneTransform } from './fourier/plane.js'
import { drawSecret } from './secret.js'
import { channelOf, keepPhases, reciprocate } from './spectra.js'

/** Channels, height and width. Tensors are flat, in that order. */
export type Shape = readonly number[]

/** Circular convolution: F⁻¹(F(x) · F(secret)). */
export function bind(x: ArrayLike<number>, secret: ArrayLike<number>, shape: Shape): Float64Array {
  return inSpectrum(shape, [x, secret], ([left, right]) => multiply(left, left, right))
}

/** F⁻¹(1 / F(secret)). */
export function inverse(secret: ArrayLike<number>, shape: Shape): Float64Array {
  return inSpectrum(shape, [secret], ([spectrum]) => invert(spectrum))
}

/** bind(bound, inverse(secret)). */
export function unbind(bound: ArrayLike<number>, secret: ArrayLike<number>, shape: Shape): Float64Array {
  return inSpectrum(shape, [bound, secret], ([left, right]) => multiply(left, left, invert(right)))
}

/** F⁻¹(F(x) / |F(x)|), with 1 for a bin that is 0. */
export function project(x: ArrayLike<number>, shape: Shape): Float64Array {
  return inSpectrum(shape, [x], ([spectrum]) => keepPhases(spectrum))
}

/**
 * A random secret, distributed as the projection of Gaussian noise and independent for each channel. Wipe it after its
 * one use.
 */
export function freshSecret(shape: Shape): Float64Array {
  return inSpectrum(shape, [], ([spectrum], plane) => drawSecret(plane, spectrum))
}

function invert(spectrum: Float64Array): Float64Array {
  return reciprocate(spectrum) ? spectrum : refuse('The secret has no inverse: its spectrum has a zero.')
}

function sizeOf(shape: Shape): number {
  if (shape?.length !== 3 || !shape.every((size) => Number.isInteger(size) && size > 0)) {
    refuse('A shape is [channels, height, width], each a whole number of at least 1.')
  }
  const size = featureCount(shape)
  return size <= MAX_FEATURES ? size : refuse(`The shape has ${size} values; the limit is ${MAX_FEATURES}.`)
}

/** For each channel, `combine` gets the spectra of the tensors and leaves the result's in the first. */
function inSpectrum(
  shape: Shape,
  tensors: ArrayLike<number>[],
  combine: (spectra: Float64Array[], plane: PlaneTransform) => void,
): Float64Array {
  const size = sizeOf(shape)
  for (const { length } of tensors) {
    if (length !== size) refuse(`A tensor has ${length} values, and ${shape.join(' × ')} takes ${size}.`)
  }
  const [channels, height, width] = shape
  const plane = new PlaneTransform(height, width)
  const copies = tensors.map((tensor) => new Float64Array(tensor))
  const spectra = Array.from({ length: tensors.length || 1 }, () => new Float64Array(plane.spectrumLength))
  const result = new Float64Array(size)
  try {
    if (!copies.every((copy) => copy.every(Number.isFinite))) refuse('A tensor holds NaN or an infinity.')
    for (let channel = 0; channel < channels; channel++) {
      for (const [index, copy] of copies.entries()) {
        plane.forward(channelOf(copy, channel, height * width), spectra[index])
      }
      combine(spectra, plane)
      plane.inverse(spectra[0], channelOf(result, channel, height * width))
    }
    return result
  } finally {
    plane.wipe()
    for (const buffer of [...copies, ...spectra]) buffer.fill(0)
  }
}
