export interface Progress {
  /** New keys are uploaded as they are made, so `uploading keys` takes over from `making keys` after the first few. */
  stage:
    | 'making keys'
    | 'uploading keys'
    | 'encoding'
    | 'encrypting'
    | 'sending'
    | 'queued'
    | 'computing'
    | 'decrypting'
  /** How much of this stage is done, from 0 to 1. */
  fraction: number
  /** While `sending`, `queued` or `computing`: the round under way, from 1, and how many the plan has. */
  round?: number
  rounds?: number
}

/** How a caller follows a long operation, and stops it. */
export interface Watch {
  signal?: AbortSignal
  onProgress?: (progress: Progress) => void
}
