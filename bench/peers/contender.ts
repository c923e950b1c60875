/** A library, loaded with the workload. Times are in seconds, and leave out the loading of keys and weights. */
export interface Contender {
  /** Its version, and what it chose. */
  readonly description: string
  run(program: string): Promise<number>
  /** One forward transform of one row, where the library exposes that. */
  readonly transform?: () => Promise<number>
  /** The slots of the last run's result, at scale 1. */
  decrypt(): Promise<ArrayLike<number>>
  close(): void
}
