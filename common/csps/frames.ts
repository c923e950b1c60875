// A frame is one bound tensor on its way to the main network, or the network's reply to it.

import { type CspsDescription, featureCount } from '../models/description.js'
import { FLOAT16_BYTES, isFiniteFloat16 } from './float16.js'

/** A frame travels whole, as float16, in one message of at most 1 MiB. A 3 × 408 × 408 image fits. */
export const MAX_FRAME_VALUES = 500_000
/** Bounds the replies that one message can ask for. */
export const MAX_FRAMES_PER_MESSAGE = 1024
/** The most frames for one prediction, each bound with its own secret. Accuracy levels off long before this. */
export const MAX_ENSEMBLE = 64
/**
 * The values in one batch: enough to hide the fixed cost of a message or a run, and few enough to hold a thread only
 * briefly.
 */
const BATCH_VALUES = 2 ** 16
const MAX_BATCH_FRAMES = 64

export type FrameShapes = Pick<CspsDescription, 'input' | 'outputShape'>

/** How many frames share a message, a run of the main network or a run of the head. */
export function batchSize({ outputShape }: FrameShapes): number {
  // Sized by the reply, which is never smaller than its frame.
  return Math.max(1, Math.min(MAX_BATCH_FRAMES, Math.floor(BATCH_VALUES / featureCount(outputShape))))
}

/** Checks a peer's tensor. Gives the fault as the end of a sentence, or undefined if there is none. */
export function tensorFault(tensor: Uint8Array, shape: readonly number[]): string | undefined {
  const expected = FLOAT16_BYTES * featureCount(shape)
  if (tensor.length !== expected) {
    return `has ${tensor.length} bytes, and ${shape.join(' × ')} in float16 takes ${expected}`
  }
  return isFiniteFloat16(tensor) ? undefined : 'holds NaN or an infinity'
}

/** Yields each way in which a description's shapes do not fit its binding or a message. */
export function* shapeFaults({ binding, input, outputShape }: CspsDescription): Generator<string> {
  const [channels, ...sides] = input.shape
  const [outputChannels, ...outputSides] = outputShape
  if (sides.length !== 2) yield 'its input is not channels × height × width'
  const fitsChannels = binding === 'unit' ? outputChannels === channels : outputChannels % channels === 0
  if (!fitsChannels || outputSides.join() !== sides.join()) {
    yield `${binding} binding cannot unbind an output of ${outputShape.join(' × ')} for ${input.shape.join(' × ')}`
  }
  const values = featureCount(outputShape)
  if (values > MAX_FRAME_VALUES)
    yield `its frames have ${values} values, and the limit is ${MAX_FRAME_VALUES}`
}
