// Short transforms down a few rows of a grid, for all of its columns. The factors of 28 and 84 are written out, so
// that their values stay in registers; fft.js spends longer on a call than on four points.

import { type Allocate, lineTransform, writePair } from './line.js'

/** Reads the rows that start at `from`, and writes result k to the row that starts at `to[k]`. */
export type Butterfly = (grid: Float64Array, from: Int32Array, to: Int32Array, rowLength: number) => void

export function butterflyOf(length: number, allocate: Allocate): Butterfly {
  return { 3: three, 4: four, 7: seven }[length] ?? columnByColumn(length, allocate)
}

function columnByColumn(length: number, allocate: Allocate): Butterfly {
  const [line, input, output] = [lineTransform(length, allocate), allocate(length), allocate(length)]
  return (grid, from, to, rowLength) => {
    for (let re = 0; re < rowLength; re += 2) {
      for (let j = 0; j < from.length; j++) {
        input[2 * j] = grid[from[j] + re]
        input[2 * j + 1] = grid[from[j] + re + 1]
      }
      line.transform(output, input)
      for (let k = 0; k < to.length; k++) {
        grid[to[k] + re] = output[2 * k]
        grid[to[k] + re + 1] = output[2 * k + 1]
      }
    }
  }
}

const SIN_THIRD = Math.sin((2 * Math.PI) / 3)

function three(grid: Float64Array, from: Int32Array, to: Int32Array, rowLength: number): void {
  for (let re = 0, im = 1; re < rowLength; re += 2, im += 2) {
    const firstRe = grid[from[0] + re]
    const firstIm = grid[from[0] + im]
    const sumRe = grid[from[1] + re] + grid[from[2] + re]
    const sumIm = grid[from[1] + im] + grid[from[2] + im]
    const oddRe = SIN_THIRD * (grid[from[1] + re] - grid[from[2] + re])
    const oddIm = SIN_THIRD * (grid[from[1] + im] - grid[from[2] + im])
    grid[to[0] + re] = firstRe + sumRe
    grid[to[0] + im] = firstIm + sumIm
    writePair(grid, to[1] + re, to[2] + re, firstRe - sumRe / 2, firstIm - sumIm / 2, oddRe, oddIm)
  }
}

function four(grid: Float64Array, from: Int32Array, to: Int32Array, rowLength: number): void {
  for (let re = 0, im = 1; re < rowLength; re += 2, im += 2) {
    const sum0Re = grid[from[0] + re] + grid[from[2] + re]
    const gap0Re = grid[from[0] + re] - grid[from[2] + re]
    const sum0Im = grid[from[0] + im] + grid[from[2] + im]
    const gap0Im = grid[from[0] + im] - grid[from[2] + im]
    const sum1Re = grid[from[1] + re] + grid[from[3] + re]
    const gap1Re = grid[from[1] + re] - grid[from[3] + re]
    const sum1Im = grid[from[1] + im] + grid[from[3] + im]
    const gap1Im = grid[from[1] + im] - grid[from[3] + im]
    grid[to[0] + re] = sum0Re + sum1Re
    grid[to[0] + im] = sum0Im + sum1Im
    grid[to[2] + re] = sum0Re - sum1Re
    grid[to[2] + im] = sum0Im - sum1Im
    writePair(grid, to[1] + re, to[3] + re, gap0Re, gap0Im, gap1Re, gap1Im)
  }
}

const SEVENTHS = [1, 2, 3].map((k) => (2 * Math.PI * k) / 7)
const [COS1, COS2, COS3] = SEVENTHS.map(Math.cos)
const [SIN1, SIN2, SIN3] = SEVENTHS.map(Math.sin)

function seven(grid: Float64Array, from: Int32Array, to: Int32Array, rowLength: number): void {
  for (let re = 0, im = 1; re < rowLength; re += 2, im += 2) {
    const firstRe = grid[from[0] + re]
    const firstIm = grid[from[0] + im]
    const sum1Re = grid[from[1] + re] + grid[from[6] + re]
    const gap1Re = grid[from[1] + re] - grid[from[6] + re]
    const sum1Im = grid[from[1] + im] + grid[from[6] + im]
    const gap1Im = grid[from[1] + im] - grid[from[6] + im]
    const sum2Re = grid[from[2] + re] + grid[from[5] + re]
    const gap2Re = grid[from[2] + re] - grid[from[5] + re]
    const sum2Im = grid[from[2] + im] + grid[from[5] + im]
    const gap2Im = grid[from[2] + im] - grid[from[5] + im]
    const sum3Re = grid[from[3] + re] + grid[from[4] + re]
    const gap3Re = grid[from[3] + re] - grid[from[4] + re]
    const sum3Im = grid[from[3] + im] + grid[from[4] + im]
    const gap3Im = grid[from[3] + im] - grid[from[4] + im]
    grid[to[0] + re] = firstRe + sum1Re + sum2Re + sum3Re
    grid[to[0] + im] = firstIm + sum1Im + sum2Im + sum3Im
    writePair(
      grid,
      to[1] + re,
      to[6] + re,
      firstRe + COS1 * sum1Re + COS2 * sum2Re + COS3 * sum3Re,
      firstIm + COS1 * sum1Im + COS2 * sum2Im + COS3 * sum3Im,
      SIN1 * gap1Re + SIN2 * gap2Re + SIN3 * gap3Re,
      SIN1 * gap1Im + SIN2 * gap2Im + SIN3 * gap3Im,
    )
    writePair(
      grid,
      to[2] + re,
      to[5] + re,
      firstRe + COS2 * sum1Re + COS3 * sum2Re + COS1 * sum3Re,
      firstIm + COS2 * sum1Im + COS3 * sum2Im + COS1 * sum3Im,
      SIN2 * gap1Re - SIN3 * gap2Re - SIN1 * gap3Re,
      SIN2 * gap1Im - SIN3 * gap2Im - SIN1 * gap3Im,
    )
    writePair(
      grid,
      to[3] + re,
      to[4] + re,
      firstRe + COS3 * sum1Re + COS1 * sum2Re + COS2 * sum3Re,
      firstIm + COS3 * sum1Im + COS1 * sum2Im + COS2 * sum3Im,
      SIN3 * gap1Re - SIN1 * gap2Re + SIN2 * gap3Re,
      SIN3 * gap1Im - SIN1 * gap2Im + SIN2 * gap3Im,
    )
  }
}
