// Short Fourier transforms across a few rows of a grid, for all of its columns. Lengths 3, 4 and 7, the factors of 28
// and 84, are written out so that their values stay in registers. fft.js spends longer on a call than on four points.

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
  const { 0: from0, 1: from1, 2: from2 } = from
  const { 0: to0, 1: to1, 2: to2 } = to
  for (let re = 0, im = 1; re < rowLength; re += 2, im += 2) {
    const firstRe = grid[from0 + re]
    const firstIm = grid[from0 + im]
    const sumRe = grid[from1 + re] + grid[from2 + re]
    const sumIm = grid[from1 + im] + grid[from2 + im]
    const oddRe = SIN_THIRD * (grid[from1 + re] - grid[from2 + re])
    const oddIm = SIN_THIRD * (grid[from1 + im] - grid[from2 + im])
    grid[to0 + re] = firstRe + sumRe
    grid[to0 + im] = firstIm + sumIm
    writePair(grid, to1 + re, to2 + re, firstRe - sumRe / 2, firstIm - sumIm / 2, oddRe, oddIm)
  }
}

function four(grid: Float64Array, from: Int32Array, to: Int32Array, rowLength: number): void {
  const { 0: from0, 1: from1, 2: from2, 3: from3 } = from
  const { 0: to0, 1: to1, 2: to2, 3: to3 } = to
  for (let re = 0, im = 1; re < rowLength; re += 2, im += 2) {
    const sum0Re = grid[from0 + re] + grid[from2 + re]
    const gap0Re = grid[from0 + re] - grid[from2 + re]
    const sum0Im = grid[from0 + im] + grid[from2 + im]
    const gap0Im = grid[from0 + im] - grid[from2 + im]
    const sum1Re = grid[from1 + re] + grid[from3 + re]
    const gap1Re = grid[from1 + re] - grid[from3 + re]
    const sum1Im = grid[from1 + im] + grid[from3 + im]
    const gap1Im = grid[from1 + im] - grid[from3 + im]
    grid[to0 + re] = sum0Re + sum1Re
    grid[to0 + im] = sum0Im + sum1Im
    grid[to2 + re] = sum0Re - sum1Re
    grid[to2 + im] = sum0Im - sum1Im
    writePair(grid, to1 + re, to3 + re, gap0Re, gap0Im, gap1Re, gap1Im)
  }
}

const SEVENTHS = [1, 2, 3].map((k) => (2 * Math.PI * k) / 7)
const [COS1, COS2, COS3] = SEVENTHS.map(Math.cos)
const [SIN1, SIN2, SIN3] = SEVENTHS.map(Math.sin)

function seven(grid: Float64Array, from: Int32Array, to: Int32Array, rowLength: number): void {
  const { 0: from0, 1: from1, 2: from2, 3: from3, 4: from4, 5: from5, 6: from6 } = from
  const { 0: to0, 1: to1, 2: to2, 3: to3, 4: to4, 5: to5, 6: to6 } = to
  for (let re = 0, im = 1; re < rowLength; re += 2, im += 2) {
    const firstRe = grid[from0 + re]
    const firstIm = grid[from0 + im]
    const sum1Re = grid[from1 + re] + grid[from6 + re]
    const gap1Re = grid[from1 + re] - grid[from6 + re]
    const sum1Im = grid[from1 + im] + grid[from6 + im]
    const gap1Im = grid[from1 + im] - grid[from6 + im]
    const sum2Re = grid[from2 + re] + grid[from5 + re]
    const gap2Re = grid[from2 + re] - grid[from5 + re]
    const sum2Im = grid[from2 + im] + grid[from5 + im]
    const gap2Im = grid[from2 + im] - grid[from5 + im]
    const sum3Re = grid[from3 + re] + grid[from4 + re]
    const gap3Re = grid[from3 + re] - grid[from4 + re]
    const sum3Im = grid[from3 + im] + grid[from4 + im]
    const gap3Im = grid[from3 + im] - grid[from4 + im]
    grid[to0 + re] = firstRe + sum1Re + sum2Re + sum3Re
    grid[to0 + im] = firstIm + sum1Im + sum2Im + sum3Im
    writePair(
      grid,
      to1 + re,
      to6 + re,
      firstRe + COS1 * sum1Re + COS2 * sum2Re + COS3 * sum3Re,
      firstIm + COS1 * sum1Im + COS2 * sum2Im + COS3 * sum3Im,
      SIN1 * gap1Re + SIN2 * gap2Re + SIN3 * gap3Re,
      SIN1 * gap1Im + SIN2 * gap2Im + SIN3 * gap3Im,
    )
    writePair(
      grid,
      to2 + re,
      to5 + re,
      firstRe + COS2 * sum1Re + COS3 * sum2Re + COS1 * sum3Re,
      firstIm + COS2 * sum1Im + COS3 * sum2Im + COS1 * sum3Im,
      SIN2 * gap1Re - SIN3 * gap2Re - SIN1 * gap3Re,
      SIN2 * gap1Im - SIN3 * gap2Im - SIN1 * gap3Im,
    )
    writePair(
      grid,
      to3 + re,
      to4 + re,
      firstRe + COS3 * sum1Re + COS1 * sum2Re + COS2 * sum3Re,
      firstIm + COS3 * sum1Im + COS1 * sum2Im + COS2 * sum3Im,
      SIN3 * gap1Re - SIN1 * gap2Re + SIN2 * gap3Re,
      SIN3 * gap1Im - SIN1 * gap2Im + SIN2 * gap3Im,
    )
  }
}
