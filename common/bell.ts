/**
 * A condition variable for one waiter: `wait` resolves at the next `ring`. The waiter must then check its condition
 * again.
 */
export class Bell {
  private wake?: () => void

  wait(): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve
    })
  }

  readonly ring = (): void => {
    this.wake?.()
    this.wake = undefined
  }
}
