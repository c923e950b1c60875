// A text's padding mask is encrypted with it, as two more channels after each token's embedding. For a text of n tokens
// they hold 1/n and √(1/n), and for padding 0. The client computes both, since division and roots are costly under
// encryption.

export const MASK_CHANNELS = 2
/** The two channels' positions, counted from the end of a token's row. */
export const [SHARE_CHANNEL, ROOT_CHANNEL] = [-2, -1]

export function withMask(embeddings: Float32Array, tokens: number, length: number): Float32Array {
  const width = embeddings.length / tokens
  const rows = new Float32Array(tokens * (width + MASK_CHANNELS))
  for (let token = 0; token < tokens; token++)
    rows.set(embeddings.subarray(token * width, (token + 1) * width), token * (width + MASK_CHANNELS))
  return setMask(rows, tokens, length)
}

/** Writes the mask channels in place, so that only the first `length` tokens count. */
export function setMask(rows: Float32Array, tokens: number, length: number): Float32Array {
  for (let token = 0; token < tokens; token++) {
    const end = ((token + 1) * rows.length) / tokens
    const share = Number(token < length) / length
    rows[end + SHARE_CHANNEL] = share
    rows[end + ROOT_CHANNEL] = Math.sqrt(share)
  }
  return rows
}
