// Checks a pipeline's import against ONNX Runtime, which must give the same probabilities and labels. It tries the
// owner's rows, and the cells that data seldom holds: each category, an unknown one, and a missing one.

import { messageOf, VeilError } from '../../../common/errors.js'
import type { Row } from '../../../common/models/columns.js'
import { columnOf, encodeRow, OTHER } from '../../../common/models/columns.js'
import type { Column } from '../../../common/models/description.js'
import { createSession } from '../../../common/onnx/runtime.js'
import { largest, spaced } from '../../../engine/math/vectors.js'
import { PlainNetwork } from '../../graph/network.js'
import { answerOf, clearClassOf, gapBetween, TOLERANCE } from '../compare.js'
import { fetching } from '../fetching.js'
import type { ImportedModel } from '../import.js'
import type { FeedType, PipelineSource } from './import.js'

const MOST_RARE_CELLS = 512
const NO_CATEGORY = '\u0001'

/** Returns the largest difference, and throws if rounding cannot explain it. */
export async function checkPipeline(
  model: ImportedModel,
  source: PipelineSource,
  given: readonly Row[],
): Promise<number> {
  const { inputShape: shape, columns, labels } = model
  const rows = [...given, ...spaced(withRareCells(given[0], columns ?? []), MOST_RARE_CELLS)]
  const answers = await runtimeAnswers(model, source, rows)
  const network = new PlainNetwork(model.network)
  const tolerance = TOLERANCE * largest(answers.flatMap(({ values }) => values.map(Math.abs)))
  let difference = 0
  for (const [at, { values, label }] of answers.entries()) {
    const scores = network.logits(encodeRow({ shape, columns }, rows[at]))
    const gap = gapBetween(model, scores, values)
    const row =
      at < given.length ? `calibration row ${at + 1}` : 'a row with a rare category or a missing cell'
    if (!(gap <= tolerance)) {
      throw misread(
        `its outputs differ by ${gap.toPrecision(3)} on ${row}. Either the pipeline loses its precision in float32, as ` +
          'when it subtracts large numbers that are nearly equal, or Veil has misread it',
      )
    }
    const winner = clearClassOf(answerOf(model, scores))
    if (labels && label !== undefined && winner !== undefined && labels[winner] !== label) {
      throw misread(
        `on ${row} its label is not the class with its highest score, which is the one that Veil gives. Export it ` +
          'without a threshold or a rule of its own',
      )
    }
    difference = Math.max(difference, gap)
  }
  return difference
}

function misread(finding: string): VeilError {
  return new VeilError(
    'INVALID_ARGUMENT',
    `Veil's reading of the pipeline is not ONNX Runtime's: ${finding}.`,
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
  { file, feeds, output, parts, label }: PipelineSource,
  rows: readonly Row[],
): Promise<{ values: number[]; label?: string }[]> {
  const fetched = parts ?? [output]
  const { session, Tensor } = await createSession(fetching(file, ...fetched))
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
      const results = await session.run(Object.fromEntries(tensors), label ? [...fetched, label] : fetched, {
        logSeverityLevel: 4,
      })
      answers.push({
        values:
          parts?.map((part) => Number(results[part].data[1])) ??
          Array.from(results[output].data as Float32Array),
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
