// A second opinion on a pipeline's import: ONNX Runtime must give the same probabilities and labels, on the owner's rows
// and on the cells that data seldom holds: each category, another one, and none.

import { messageOf, VeilError } from '../../../common/errors.js'
import type { Row } from '../../../common/models/columns.js'
import { columnOf, encodeRow, OTHER } from '../../../common/models/columns.js'
import type { Column } from '../../../common/models/description.js'
import { classOf, probabilitiesOf } from '../../../common/models/verdict.js'
import { createSession } from '../../../common/onnx/runtime.js'
import { largest, spaced } from '../../../engine/math/vectors.js'
import { classLogits, leadOf } from '../../graph/exact.js'
import { PlainNetwork } from '../../graph/network.js'
import { fetching } from '../fetching.js'
import type { ImportedModel } from '../import.js'
import type { FeedType, PipelineSource } from './import.js'

/** As a share of the largest output. */
const TOLERANCE = 1e-3
const MOST_RARE_CELLS = 512
const NO_CATEGORY = '\u0001'

/** Returns the largest difference, and throws if rounding cannot explain it. */
export async function checkPipeline(
  model: ImportedModel,
  source: PipelineSource,
  given: readonly Row[],
): Promise<number> {
  const { inputShape: shape, columns, link, labels } = model
  const rows = [...given, ...spaced(withRareCells(given[0], columns ?? []), MOST_RARE_CELLS)]
  const answers = await runtimeAnswers(model, source, rows)
  const network = new PlainNetwork(model.network)
  const tolerance = TOLERANCE * largest(answers.flatMap(({ values }) => values.map(Math.abs)))
  let difference = 0
  for (const [at, { values, label }] of answers.entries()) {
    const scores = network.logits(encodeRow({ shape, columns }, rows[at]))
    const own = link ? probabilitiesOf(link, [...scores]) : [...scores]
    // Of two classes, either side may give only the second.
    const shared = Math.min(own.length, values.length)
    difference = Math.max(
      difference,
      ...own.slice(-shared).map((value, k) => Math.abs(value - values.slice(-shared)[k])),
    )
    const winner = classOf(scores)
    const isClear = leadOf(classLogits(scores), winner) > TOLERANCE
    if (labels && label !== undefined && isClear && labels[winner] !== label)
      throw misread('its label is not that of its highest score')
  }
  if (difference <= tolerance) return difference
  throw misread(`its outputs differ by ${difference.toPrecision(3)}`)
}

function misread(finding: string): VeilError {
  return new VeilError(
    'INVALID_ARGUMENT',
    `Veil's reading of the pipeline is not ONNX Runtime's: ${finding}. It may end in a step that Veil does not follow, ` +
      'such as a calibration of its probabilities. Export the estimator without it.',
  )
}

function withRareCells(row: Row, columns: readonly Column[]): Row[] {
  return columns.flatMap(({ isText, categories, takesOthers, takesMissing }, feature) =>
    [
      ...categories.map((category, position) => (isText ? position : Number(category))),
      ...(isText && takesOthers ? [OTHER] : []),
      ...(takesMissing ? [Number.NaN] : []),
    ].map((value) => row.with(feature, value)),
  )
}

async function runtimeAnswers(
  model: ImportedModel,
  { file, feeds, output, label }: PipelineSource,
  rows: readonly Row[],
): Promise<{ values: number[]; label?: string }[]> {
  const { session, Tensor } = await createSession(fetching(file, output))
  const cellOf = (type: FeedType, value: number, feature: number): string | number | bigint => {
    if (type === 'string') return columnOf(model, feature).categories[value] ?? NO_CATEGORY
    return type === 'int64' ? BigInt(Math.trunc(value)) : value
  }
  const answers = []
  try {
    for (const row of rows) {
      let next = 0
      const tensors = feeds.map(({ name, type, shape, width }) => {
        const cells = Array.from({ length: width }, () => cellOf(type, row[next], next++))
        return [name, new Tensor(type as 'string', cells as string[], shape)]
      })
      const results = await session.run(Object.fromEntries(tensors), label ? [output, label] : [output], {
        logSeverityLevel: 4,
      })
      answers.push({
        values: Array.from(results[output].data as Float32Array),
        label: label && String(results[label].data[0]),
      })
    }
    return answers
  } catch (cause) {
    throw new VeilError('INVALID_ARGUMENT', `ONNX Runtime cannot run the model: ${messageOf(cause)}`, {
      cause,
    })
  } finally {
    await session.release()
  }
}
