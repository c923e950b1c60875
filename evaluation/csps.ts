// Measures a CSPS model's accuracy along the path of a served prediction, all but the socket: the SDK's secrets,
// float16 both ways, the server's batches and workers, and the head.

import { inOrder } from '../common/in-order.js'
import { inFloat32 } from '../common/models/columns.js'
import type { CspsDescription } from '../common/models/description.js'
import { Classifier, defaultWindow } from '../sdk/csps/classifier.js'
import type { Head } from '../sdk/csps/head.js'
import type { MainNetwork } from '../services/csps/model.js'
import { NetworkRunner } from '../services/csps/runner.js'
import type { Example } from './judge.js'

export interface CspsEvaluation {
  /** What `veil evaluate --json` prints. */
  readonly figures: {
    readonly inputs: number
    /** From 0 to 1. Secrets are fresh, so it moves a little from run to run. */
    readonly accuracy: number
    readonly ensemble: number
    readonly binding: CspsDescription['binding']
  }
  /** By true class. */
  readonly classes: readonly { readonly inputs: number; readonly right: number }[]
}

/** Classifies every example. The caller has already checked that the head belongs to the model. */
export async function evaluateCsps(
  model: MainNetwork,
  head: Head,
  examples: AsyncIterable<Example>,
  { ensemble, onProgress }: { ensemble: number; onProgress?(done: number): void },
): Promise<CspsEvaluation> {
  const { description } = model
  const classifier = await Classifier.open(head, description)
  const runner = new NetworkRunner(1)

  async function judge({ input, label }: Example): Promise<{ label: number; isRight: boolean }> {
    const answer = await classifier.classify(inFloat32(input), ensemble, (tensor) =>
      runner.run(model, tensor),
    )
    return { label: Number(label), isRight: answer.class === label }
  }

  const classes = description.labels.map(() => ({ inputs: 0, right: 0 }))
  let inputs = 0
  try {
    const window = defaultWindow(description, ensemble)
    for await (const { label, isRight } of inOrder(examples, judge, { window })) {
      classes[label].inputs++
      if (isRight) classes[label].right++
      inputs++
      onProgress?.(inputs)
    }
  } finally {
    await Promise.all([runner.close(), classifier.close()])
  }
  const accuracy = classes.reduce((sum, { right }) => sum + right, 0) / inputs
  return { figures: { inputs, accuracy, ensemble, binding: description.binding }, classes }
}
