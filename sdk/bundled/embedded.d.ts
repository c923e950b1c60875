// The modules that sdk/bundler/ makes.

/** A thread's entry point, with all that it imports, as text. */
declare module 'script:*' {
  const text: string
  export default text
}

/** A binary file, compressed and encoded for `unpack`. */
declare module 'packed:*' {
  const packed: string
  export default packed
}

declare module 'messages:veil' {
  export const veil: { v1: Record<string, import('protobufjs').Type> }
  export const services: Record<string, import('protobufjs').IService>
}

declare module 'messages:onnx' {
  export const Model: import('protobufjs').Type
}
