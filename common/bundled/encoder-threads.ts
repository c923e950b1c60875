/** ONNX Runtime starts further threads from its own script, which a bundle does not have as a file. */
export const ENCODER_THREADS = 1
