import { availableParallelism } from 'node:os'

/** The threads that share one run of an encoder. Each costs memory, and ONNX Runtime's own default stops at four too. */
export const ENCODER_THREADS = Math.min(4, availableParallelism())
