// What a curious server can do with one CSPS frame, with no secret, no training and no sample images.

import { fromFloat16 } from '../../../common/csps/float16.js'
import { type Channel, PlaneTransform } from '../../../sdk/csps/fourier/plane.js'
import { AREA, BOX, centreByMass, SIDE } from './digit.js'
import type { Leak } from './reports.js'

const FEEDBACK = 0.7
/** The iteration can stall on a wrong image, so it starts several times and the closest fit is kept. */
const STARTS = 8
const STEPS = 400
const STEPS_BETWEEN_CHECKS = 50

const plane = new PlaneTransform(SIDE, SIDE)
const spectrum = new Float64Array(plane.spectrumLength)
/** The spectrum of a real image is symmetric, and only these columns are kept. */
const COLUMNS = SIDE / 2 + 1
/** The brightest that each pixel may be. Magnitudes do not fix a position, so the box may as well be in a corner. */
const CEILING = Float64Array.from({ length: AREA }, (_, at) => Number(at % SIDE < BOX && at < BOX * SIDE))

function magnitudesOf(image: Channel): Float64Array {
  plane.forward(image, spectrum)
  return new Float64Array(SIDE * COLUMNS).map((_, bin) =>
    Math.hypot(spectrum[2 * bin], spectrum[2 * bin + 1]),
  )
}

/** Writes the image that has the phases of `guess` and these magnitudes. */
function impose(magnitudes: Float64Array, guess: Float64Array, image: Float64Array): void {
  plane.forward(guess, spectrum)
  for (let bin = 0; bin < magnitudes.length; bin++) {
    const gain = magnitudes[bin] / (Math.sqrt(spectrum[2 * bin] ** 2 + spectrum[2 * bin + 1] ** 2) || 1)
    spectrum[2 * bin] *= gain
    spectrum[2 * bin + 1] *= gain
  }
  plane.inverse(spectrum, image)
}

function distance(left: Float64Array, right: Float64Array): number {
  return Math.hypot(...left.map((value, bin) => value - right[bin]))
}

/**
 * Fienup's hybrid input-output iteration (Applied Optics, 1982), towards an image in [0, 1] that fits MNIST's box
 * and has these magnitudes. An image turned by half a circle has the same ones, so either may come out.
 */
function retrievePhases(magnitudes: Float64Array): Float64Array {
  const fitted = new Float64Array(AREA)
  const allowed = new Float64Array(AREA)
  let best = { image: allowed, gap: Number.POSITIVE_INFINITY }
  for (let start = 0; start < STARTS; start++) {
    const guess = CEILING.map((ceiling) => (ceiling * Math.random()) / 2)
    for (let step = 1; step <= STEPS; step++) {
      impose(magnitudes, guess, fitted)
      for (let at = 0; at < AREA; at++) {
        allowed[at] = Math.min(CEILING[at], Math.max(0, fitted[at]))
        const excess = fitted[at] - allowed[at]
        guess[at] = excess === 0 ? fitted[at] : guess[at] - FEEDBACK * excess
      }
      if (step % STEPS_BETWEEN_CHECKS > 0) continue
      const gap = distance(magnitudesOf(allowed), magnitudes)
      if (gap < best.gap) best = { image: allowed.slice(), gap }
    }
  }
  return best.image
}

/** The whole spectrum, with the zero frequency in the middle. */
function unfold(magnitudes: Float64Array): number[] {
  return Array.from({ length: AREA }, (_, at) => {
    const [down, across] = [Math.floor(at / SIDE) - SIDE / 2, (at % SIDE) - SIDE / 2]
    const row = (SIDE + (across < 0 ? -down : down)) % SIDE
    return magnitudes[row * COLUMNS + Math.abs(across)]
  })
}

/** Attacks a frame. The attack sees only the frame's magnitudes, and the digit is used only for comparison. */
export function studyFrame(frame: Uint8Array, digit: Uint8Array): Leak {
  const sent = fromFloat16(frame, new Float32Array(AREA))
  const seen = magnitudesOf(sent)
  const own = magnitudesOf(Float64Array.from(digit, (byte) => byte / 255))
  return {
    sent: [...sent],
    sentMagnitudes: unfold(seen),
    ownMagnitudes: unfold(own),
    match: Math.max(0, 1 - distance(seen, own) / Math.hypot(...own) || 0),
    rebuilt: centreByMass([...retrievePhases(seen)]),
  }
}
