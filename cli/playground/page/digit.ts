// MNIST's framing, without which the models misread most drawings: the ink is scaled to fit a 20 × 20 box, keeping
// its proportions, and its centre of mass is moved to the middle of a 28 × 28 field.

/** How much ink each pixel has, row by row. */
export interface Ink {
  readonly values: ArrayLike<number>
  readonly width: number
}

export const SIDE = 28
export const AREA = SIDE * SIDE
export const BOX = 20
/** As a share of a digit's extent. MNIST's strokes are about 2.5 pixels wide in the box. */
export const MNIST_STROKE = 1 / 7

/** Moves by whole pixels, as MNIST does, and wraps around the edges rather than lose ink. */
export function centreByMass(field: readonly number[]): number[] {
  const mass = field.reduce((sum, value) => sum + value, 0)
  const offset = (position: (at: number) => number): number =>
    Math.round(field.reduce((sum, value, at) => sum + value * position(at), 0) / mass - SIDE / 2) || 0
  const across = offset((at) => at % SIDE)
  const down = offset((at) => Math.floor(at / SIDE))
  return field.map(
    (_, at) => field[((Math.floor(at / SIDE) + down + SIDE) % SIDE) * SIDE + ((at + across + SIDE) % SIDE)],
  )
}

function spanOf(positions: readonly number[]): { start: number; length: number } {
  const start = positions.reduce((least, position) => Math.min(least, position))
  return { start, length: positions.reduce((most, position) => Math.max(most, position)) + 1 - start }
}

/** The cells that a pixel covers once it is scaled, each with the length that it covers. */
function* cellsUnder(pixel: number, scale: number): Generator<[cell: number, length: number]> {
  const [from, to] = [pixel * scale, (pixel + 1) * scale]
  for (let cell = Math.floor(from); cell < to; cell++)
    yield [cell, Math.min(to, cell + 1) - Math.max(from, cell)]
}

/** Returns white on black, a byte for each pixel. The drawing must not be blank. */
export function frameDigit({ values, width }: Ink): Uint8Array<ArrayBuffer> {
  const marks = Array.from(values).flatMap((ink, at) =>
    ink ? [{ ink, x: at % width, y: Math.floor(at / width) }] : [],
  )
  const columns = spanOf(marks.map(({ x }) => x))
  const rows = spanOf(marks.map(({ y }) => y))
  const scale = BOX / Math.max(columns.length, rows.length)
  const field = new Array<number>(AREA).fill(0)
  for (const { ink, x, y } of marks) {
    for (const [row, tall] of cellsUnder(y - rows.start, scale)) {
      for (const [column, wide] of cellsUnder(x - columns.start, scale))
        field[row * SIDE + column] += ink * tall * wide
    }
  }
  const brightest = Math.max(...field)
  return Uint8Array.from(centreByMass(field), (value) => Math.round((255 * value) / brightest))
}
