import { classOf } from '../../common/models/verdict.js'
import { PlainNetwork } from '../../engine/graph/network.js'
import type { Networks } from '../../engine/model/model.js'
import type { Computed, Example } from './phoenix.js'

/** How often the compiled network gives the original's class, in exact arithmetic and without noise. */
export class FidelityTally {
  private inputs = 0
  private kept = 0

  constructor(private readonly networks: Networks) {}

  get share(): number {
    return this.kept / this.inputs
  }

  async *watching(examples: AsyncIterable<Example>): AsyncGenerator<Computed> {
    const [original, compiled] = [
      new PlainNetwork(this.networks.original),
      new PlainNetwork(this.networks.network),
    ]
    for await (const example of examples) {
      const logits = compiled.logits(example.input)
      this.inputs++
      this.kept += Number(
        logits.every(Number.isFinite) && classOf(logits) === classOf(original.logits(example.input)),
      )
      yield { ...example, logits }
    }
  }
}
