/** Tracks which of a call's requests have reached the server, and calls `onDelivered` once for each. */
export class Deliveries {
  private sent = 0
  private delivered = 0

  constructor(private readonly onDelivered?: () => void) {}

  /** Records a sent request. Returns the function to call when it, and so every earlier one, has arrived. */
  expect(): () => void {
    const count = ++this.sent
    return () => this.confirm(count)
  }

  confirmNext(): void {
    this.confirm(Math.min(this.delivered + 1, this.sent))
  }

  confirm(count = this.sent): void {
    for (; this.delivered < count; this.delivered++) this.onDelivered?.()
  }
}
