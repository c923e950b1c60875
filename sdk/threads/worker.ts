// The interfaces that each platform's adapter implements, for both ends of a worker thread.

/** A file, or a script's whole text. Only Node can size a thread's heap for new objects. */
export type Script = ({ path: string } | { text: string }) & { youngHeapMb?: number }

export interface WorkerEvents {
  onMessage(message: unknown): void
  /** The thread failed or stopped. */
  onEnd(reason: string): void
}

export interface WorkerHandle {
  post(message: unknown, transfer: ArrayBuffer[]): void
  /** Sets whether the thread keeps the process alive. */
  hold(isHeld: boolean): void
  terminate(): Promise<void>
}

export interface Parent {
  post(message: unknown, transfer: ArrayBuffer[]): void
  listen(receive: (message: unknown) => void): void
}
