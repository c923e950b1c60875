// A pipeline over a table, as skl2onnx and onnxmltools write one: an input for each column or group of columns, and a
// label beside the probabilities.

import { extraWidth } from '../../../common/models/columns.js'
import type { Column } from '../../../common/models/description.js'
import type { OnnxFile } from '../../../common/onnx/file.js'
import { DataType, inputsOf, type OnnxModel, shapeOf } from '../../../common/onnx/protobuf.js'
import { activationsOf, type Graph } from '../../graph/graph.js'
import { fuse, withOneFirstLayer } from '../../passes/fuse.js'
import { withIdioms } from '../ending/idioms.js'
import { splitEnding } from '../ending/meaning.js'
import { assertNoNormaliser } from '../ending/normalisers.js'
import type { ImportedModel, ImportOptions } from '../import.js'
import { assertOutputCount } from '../limits.js'
import { ML_DOMAIN } from '../operators/index.js'
import { sizeOf, type Tensor } from '../tensor.js'
import { type Tracing, trace } from '../trace.js'
import { type Cell, type CellAlgebra, isSum, mapOf, tensorOf } from './cell-expressions.js'
import { inDoubles } from './doubles.js'
import { isLabel, outputsOf, type PipelineOutputs } from './outputs.js'
import { withPreprocessorsJoined } from './preprocessors.js'
import { type Bounds, type ColumnKind, Table } from './table.js'

export type FeedType = 'float32' | 'float64' | 'int32' | 'int64' | 'bool' | 'string'

/** One of the file's inputs, which takes the next `width` columns. */
export interface Feed {
  readonly name: string
  readonly type: FeedType
  readonly shape: number[]
  readonly width: number
}

/** How to get the same answers from ONNX Runtime. */
export interface PipelineSource extends Pick<PipelineOutputs, 'output' | 'parts' | 'label'> {
  readonly file: OnnxFile
  readonly feeds: readonly Feed[]
}

const TYPES = new Map<number | undefined, [FeedType, ColumnKind]>([
  [DataType.float32, ['float32', 'float']],
  [DataType.float64, ['float64', 'double']],
  [DataType.int32, ['int32', 'integer']],
  [DataType.int64, ['int64', 'integer']],
  [DataType.bool, ['bool', 'boolean']],
  [DataType.text, ['string', 'text']],
])

/**
 * Whether a file is a pipeline over a table. Besides `ai.onnx.ml`, the signs are a row of doubles, an input for each
 * column, and a label output.
 */
export function isPipeline(model: OnnxModel): boolean {
  const inputs = inputsOf(model)
  const isColumns = inputs.length > 1 && inputs.every((input) => shapeOf(input).slice(1).join() === '1')
  const isDoubles =
    inputs.length === 1 &&
    inputs[0].type?.tensorType?.elemType === DataType.float64 &&
    shapeOf(inputs[0]).length === 2
  const [first, ...others] = model.graph.output
  const givesLabel =
    others.length === 1 && isLabel(first) && inputs.every((input) => shapeOf(input).length === 2)
  return isColumns || isDoubles || givesLabel || model.graph.node.some(({ domain }) => domain === ML_DOMAIN)
}

export function importPipeline(
  tracing: Omit<Tracing, 'table'>,
  options: ImportOptions,
  bounds?: Bounds,
): ImportedModel {
  const { file } = tracing
  const table = new Table(bounds)
  const feeds: Feed[] = []
  const inputs = inputsOf(file.model).map((input): [string, Tensor] => {
    const { name } = input
    const [type, kind] = TYPES.get(input.type?.tensorType?.elemType) ?? []
    const [, width = 1, ...rest] = shapeOf(input)
    if (!type || !kind || width === 0 || rest.length > 0)
      throw new Error(
        `its input "${name}" is not a batch of rows of a fixed width, of numbers, Booleans or text`,
      )
    const shape = shapeOf(input).length > 1 ? [1, width] : [1]
    feeds.push({ name, type, shape, width })
    return [
      name,
      tensorOf(
        Array.from({ length: width }, () => table.column(kind)),
        shape,
      ),
    ]
  })

  const { nodes, output, parts, label, labels, task } = outputsOf(
    file,
    withPreprocessorsJoined(tracing.nodes, ML_DOMAIN),
    options,
  )
  const traced = trace({ ...tracing, nodes: withIdioms(nodes, output, true), table }, inputs, output)
  assertOutputCount(sizeOf(traced.shape))
  const { scores, ...meaning } = splitEnding(traced, task)
  const cells = table.algebra.cellsOf(scores)
  if (!cells.some(isSum)) throw new Error('its output does not depend on its input')
  const isOneLogit =
    task.picks === 'class' && !meaning.link && !meaning.ending && areOpposite(table.algebra, cells)
  const graph = mapOf(isOneLogit ? cells.slice(1) : cells)
  const fused = fuse(graph)
  assertNoNormaliser(fused)
  const { network, columns } = table.finish(fused)
  const isNamed = feeds.length > 1 && feeds.every(({ width }) => width === 1)
  const splitsMissing = activationsOf(network, 'step').length > 0 && columns.some((each) => each.takesMissing)
  const within = (known: Bounds): Graph =>
    importPipeline({ ...tracing, onProgress: undefined }, options, known).network
  return {
    ...(splitsMissing && { within }),
    graph,
    network: withOneFirstLayer(network),
    inputShape: [columns.length],
    channelsLast: false,
    ...meaning,
    labels,
    ...(isNamed && { features: feeds.map(({ name }) => name) }),
    ...(columns.some((column) => column.isText || extraWidth(column) > 0) && { columns }),
    source: { ...runnable(file, feeds, columns), output, parts, label },
  }
}

/** The file and feeds for ONNX Runtime, in doubles if the table has any or has codes too long for floats. */
function runnable(
  file: OnnxFile,
  feeds: Feed[],
  columns: readonly Column[],
): Pick<PipelineSource, 'file' | 'feeds'> {
  const types = feeds.flatMap(({ type, width }) => new Array<FeedType>(width).fill(type))
  const needsDoubles =
    file.model.graph.initializer.some(({ dataType }) => dataType === DataType.float64) ||
    types.some((type, feature) => type === 'float64' || (type === 'float32' && columns[feature].isExact))
  if (!needsDoubles) return { file, feeds }
  return {
    file: inDoubles(file),
    feeds: feeds.map((feed) => (feed.type === 'float32' ? { ...feed, type: 'float64' } : feed)),
  }
}

function areOpposite(algebra: CellAlgebra, cells: readonly Cell[]): boolean {
  const total = cells.length === 2 && algebra.dot(cells, [1, 1])
  return (
    typeof total === 'object' &&
    total.bias === 0 &&
    total.terms.every(({ weights }) => weights.every((weight) => weight === 0))
  )
}
