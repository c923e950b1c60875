// Implements `--sigma COLUMN=any`. The client never sends such a column, and the network sees its calibration mean for
// everyone.

import { encodeRow } from '../../common/models/columns.js'
import type { InputDescription } from '../../common/models/description.js'
import { mean } from '../../engine/math/vectors.js'
import type { Datum } from '../calibrate/survey.js'
import { type Graph, nodesOf } from '../graph/graph.js'
import { inUnits } from '../graph/units.js'

/** The network that takes rows as `after` encodes them. */
export function withoutIgnored(
  network: Graph,
  before: InputDescription,
  after: InputDescription,
  sample: readonly Datum[],
): Graph {
  const [all, kept] = [before, after].map((input) =>
    mean(sample.map((datum) => Float64Array.from(encodeRow(input, datum.input)))),
  )
  const offset = all.map((value, unit) => value - kept[unit])
  const factor = offset.map((shift) => Number(shift === 0))
  return inUnits(network, new Map([[nodesOf(network)[0], { offset, factor }]]), new Map())
}
