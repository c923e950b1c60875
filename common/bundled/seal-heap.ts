// Captures node-seal's WebAssembly memory, which it does not export and which must be wiped of secrets. The bundler
// substitutes this class for `WebAssembly.Instance` inside node-seal, so nothing global changes.

let latest: WebAssembly.Memory | undefined

class Instance extends globalThis.WebAssembly.Instance {
  constructor(module: WebAssembly.Module, imports: WebAssembly.Imports) {
    super(module, imports)
    latest = Object.values(this.exports).find((value) => value instanceof WebAssembly.Memory)
  }
}

export { Instance as 'WebAssembly.Instance' }

export function takeHeap(): WebAssembly.Memory | undefined {
  const heap = latest
  latest = undefined
  return heap
}
