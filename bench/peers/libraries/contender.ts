/** A library on one number of threads, loaded with the tasks. Times are in seconds, with keys and weights in memory. */
export interface Contender {
  run(task: string): Promise<number>
  /** One forward transform of one row, where the library exposes that. */
  readonly transform?: () => Promise<number>
  /** Each class's votes in the verdict, which must be the last task that ran. */
  votes(): Promise<number[]>
}
