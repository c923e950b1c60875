import type { Row } from '../common/models/columns.js'
import type { InputDescription } from '../common/models/description.js'
import { type ImageShape, imageShapeOf } from '../common/models/pixels.js'
import { print } from './terminal.js'

/** Indexed by the upper pixel plus twice the lower one. */
const HALF_BLOCKS = ' ▀▄█'

/** Prints an image's first channel, two rows of pixels to a line, with a caption on its right. */
export function printBeside(pixels: Row, input: InputDescription, caption: string[]): void {
  const { width, height } = imageShapeOf(input) as ImageShape
  const { min, max } = input
  const ink = (x: number, y: number) => Number(y < height && pixels[y * width + x] > (min[0] + max[0]) / 2)
  const drawn = Array.from({ length: Math.ceil(height / 2) }, (_, line) =>
    Array.from({ length: width }, (_, x) => HALF_BLOCKS[ink(x, 2 * line) + 2 * ink(x, 2 * line + 1)]).join(
      '',
    ),
  )
  const hasInk = (line: string) => line.trim() !== ''
  const lines = drawn.slice(drawn.findIndex(hasInk), drawn.findLastIndex(hasInk) + 1)

  const top = Math.max(0, (lines.length - caption.length) >> 1)
  for (let line = 0; line < Math.max(lines.length, caption.length); line++) {
    print(`${(lines[line] ?? '').padEnd(width)}  ${caption[line - top] ?? ''}`.trimEnd())
  }
}
