const { port1: nowhere } = new MessageChannel()
nowhere.close()

/**
 * Frees an array's whole buffer now, by transferring it to a closed port. Otherwise V8 lets tens of megabytes of dead
 * buffers pile up in each thread before it collects them.
 */
export function free({ buffer }: ArrayBufferView): void {
  nowhere.postMessage(null, [buffer as ArrayBuffer])
}
