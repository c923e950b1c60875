// Operators that pick, repeat and reorder units.

import { tabulate } from '../../../engine/math/vectors.js'
import { broadcast, concatenate, picking, take, transpose } from '../rearrange.js'
import { axisOf, broadcastShape, numbersOf, reshape, sizeOf, type Tensor } from '../tensor.js'
import type { Call, Operators } from './call.js'

function range(count: number, start: number, step = 1): Float64Array {
  return tabulate(sizeOf([Math.max(0, count)]), (at) => start + at * step)
}

function modulo(value: number, period: number): number {
  return ((value % period) + period) % period
}

function gather(call: Call): Tensor {
  const [x, indices] = [call.input(0), call.input(1)]
  const axis = axisOf(call.int('axis', 0), x.shape.length)
  const positions = numbersOf(indices, 'index').map((index) => (index < 0 ? index + x.shape[axis] : index))
  return reshape(take(x, axis, positions), x.shape.toSpliced(axis, 1, ...indices.shape))
}

function gatherNd(call: Call): Tensor {
  if (call.int('batch_dims', 0))
    throw new Error('batch_dims is not supported. Index with a list of positions')
  const [x, indices] = [call.input(0), call.input(1)]
  const positions = numbersOf(indices, 'index')
  const [picks, [depth]] = [indices.shape.slice(0, -1), indices.shape.slice(-1)]
  const inner = x.shape.slice(depth)
  const run = sizeOf(inner)
  return picking(x, [...picks, ...inner], (index, unit) => {
    const first = depth * Math.floor(unit / run)
    const picked = positions
      .slice(first, first + depth)
      .map((position, axis) => modulo(position, x.shape[axis]))
    return [...picked, ...index.slice(picks.length)]
  })
}

function slice(call: Call): Tensor {
  const [starts = [], ends = [], axes, steps] = ['starts', 'ends', 'axes', 'steps'].map((name, i) =>
    call.list(name, i + 1),
  )
  return starts.reduce((x, start, i) => {
    const axis = axisOf(axes?.[i] ?? i, x.shape.length)
    const [size, step] = [x.shape[axis], steps?.[i] ?? 1]
    const clamp = (bound: number, least: number): number =>
      Math.min(Math.max(bound < 0 ? bound + size : bound, least), step > 0 ? size : size - 1)
    const [first, end] = [clamp(start, 0), clamp(ends[i], step > 0 ? 0 : -1)]
    return take(x, axis, range(Math.ceil((end - first) / step), first, step))
  }, call.input(0))
}

function split(call: Call): Tensor[] {
  const x = call.input(0)
  const axis = axisOf(call.int('axis', 0), x.shape.length)
  const sizes = call.list('split', 1)
  const even = Math.ceil(x.shape[axis] / call.node.output.length)
  let start = 0
  return call.node.output.map((_, part) => {
    const positions = range(sizes?.[part] ?? Math.min(even, x.shape[axis] - start), start)
    start += positions.length
    return take(x, axis, positions)
  })
}

/** For each padding mode, the position that stands in for one outside the axis. */
const PADDINGS = new Map<string, (position: number, size: number) => number>([
  ['constant', (position) => position],
  ['edge', (position, size) => Math.min(Math.max(position, 0), size - 1)],
  ['reflect', (position, size) => size - 1 - Math.abs(modulo(position, 2 * size - 2 || 1) - (size - 1))],
  ['wrap', modulo],
])

function pad(call: Call): Tensor {
  const mode = call.text('mode', 'constant')
  const source = PADDINGS.get(mode)
  if (!source) throw new Error(`there is no padding mode "${mode}"`)
  const pads = call.list('pads', 1) ?? []
  const [fill = 0] = call.inputs[2] ? numbersOf(call.inputs[2], 'value') : [call.float('value', 0)]
  const axes = call.list('axes', 3) ?? [...call.input(0).shape.keys()]
  return axes.reduce((x, listed, i) => {
    const axis = axisOf(listed, x.shape.length)
    const size = x.shape[axis]
    const positions = range(pads[i] + size + pads[i + axes.length], -pads[i])
    return take(
      x,
      axis,
      positions.map((position) => source(position, size)),
      fill,
    )
  }, call.input(0))
}

function expand(call: Call): Tensor {
  const x = call.input(0)
  return broadcast(x, broadcastShape(x.shape, numbersOf(call.input(1), 'shape')))
}

function tile(call: Call): Tensor {
  return numbersOf(call.input(1), 'repeats').reduce((x, repeats, axis) => {
    const positions = range(repeats * x.shape[axis], 0).map((position) => position % x.shape[axis])
    return take(x, axis, positions)
  }, call.input(0))
}

function gatherElements(call: Call): Tensor {
  const [x, indices] = [call.input(0), call.input(1)]
  const axis = axisOf(call.int('axis', 0), x.shape.length)
  const positions = numbersOf(indices, 'index')
  return picking(x, indices.shape, (index, unit) => index.with(axis, modulo(positions[unit], x.shape[axis])))
}

function depthToSpace(call: Call): Tensor {
  const [batch, channels, height, width] = call.input(0).shape
  const block = call.int('blocksize', 1)
  const depth = channels / block ** 2
  const [split, order] =
    call.text('mode', 'DCR') === 'DCR'
      ? [
          [block, block, depth],
          [0, 3, 4, 1, 5, 2],
        ]
      : [
          [depth, block, block],
          [0, 1, 4, 2, 5, 3],
        ]
  const moved = transpose(reshape(call.input(0), [batch, ...split, height, width]), order)
  return reshape(moved, [batch, depth, height * block, width * block])
}

function spaceToDepth(call: Call): Tensor {
  const [batch, channels, height, width] = call.input(0).shape
  const block = call.int('blocksize', 1)
  const split = reshape(call.input(0), [batch, channels, height / block, block, width / block, block])
  return reshape(transpose(split, [0, 3, 5, 1, 2, 4]), [
    batch,
    channels * block ** 2,
    height / block,
    width / block,
  ])
}

function triangle(call: Call): Tensor {
  const x = call.input(0)
  const [diagonal = 0] = call.list('k', 1) ?? []
  const side = call.int('upper', 1) ? 1 : -1
  const isKept = ([row, column]: readonly number[]): boolean => side * (column - row - diagonal) >= 0
  return picking(x, x.shape, (index) => (isKept(index.slice(-2)) ? index : undefined))
}

export const INDEXING: Operators = {
  Concat: (call) => concatenate(call.allInputs(), axisOf(call.int('axis', 0), call.input(0).shape.length)),
  DepthToSpace: depthToSpace,
  Expand: expand,
  Gather: gather,
  GatherElements: gatherElements,
  GatherND: gatherNd,
  Pad: pad,
  Slice: slice,
  SpaceToDepth: spaceToDepth,
  Split: split,
  Tile: tile,
  Trilu: triangle,
  Transpose: (call) =>
    transpose(call.input(0), call.list('perm') ?? [...call.input(0).shape.keys()].reverse()),
}
