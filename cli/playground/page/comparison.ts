// Sends one digit under each scheme, and reports what left the page and what came back.

import { Mutex } from 'async-mutex'
import {
  type CspsModel,
  connect,
  type ImageBytes,
  type PhoenixModel,
  type Progress,
  type VeilClient,
} from 'veil-inference/sdk'
import { abortable, inTurn } from '../../../common/waiting.js'
import type { Settings } from '../settings.js'
import { background } from './background.js'
import { AREA, SIDE } from './digit.js'
import { untilItOpens } from './opening.js'
import { failureOutcome, isUnreachable, predictionOutcome, verdictOutcome, WITHHELD } from './outcomes.js'
import type { News, Scheme } from './reports.js'
import { Wiretap } from './wiretap.js'

type Binding = Exclude<Scheme, 'phoenix'>

interface Trial {
  readonly digit: Uint8Array
  readonly signal: AbortSignal
  tell(news: News): void
}

/** The quick ones go first. */
const SCHEMES: readonly Scheme[] = ['phase', 'unit', 'phoenix']

function imageOf(digit: Uint8Array): ImageBytes {
  return { data: digit, width: SIDE, height: SIDE, channels: 1 }
}

/** Starts opening at once, so that the model is ready by the first digit. */
function early<T>(open: () => Promise<T>): () => Promise<T> {
  const opened = untilItOpens(open)
  opened().catch(() => {})
  return opened
}

async function openWarm(client: VeilClient, name: string, acceptLeak?: boolean): Promise<CspsModel> {
  const model = await client.csps(name, { head: `/heads/${name}.onnx`, acceptLeak })
  // A first prediction loads the networks, so it is made here and not timed.
  await model.predict(imageOf(new Uint8Array(AREA))).catch(async (error) => {
    await model.close()
    throw error
  })
  return model
}

export class Comparison {
  /** One prediction at a time, so that a tapped message has one owner and times are not mixed. */
  private readonly mutex = new Mutex()
  private readonly tap = new Wiretap()
  private readonly phoenix: () => Promise<PhoenixModel>
  private readonly csps: Record<Binding, undefined | (() => Promise<CspsModel>)>
  private onKeyProgress?: (progress: Progress) => void

  constructor(address: string, { models, ...options }: Settings, token?: string) {
    const connecting = connect(address, { ...options, token, onSend: this.tap.onSend })
    const onProgress = (progress: Progress) => this.onKeyProgress?.(progress)
    this.phoenix = early(async () => (await connecting).phoenix(models.phoenix, { onProgress }))
    const { unit } = models
    this.csps = {
      unit: unit ? early(async () => openWarm(await connecting, unit, true)) : undefined,
      phase: early(async () => openWarm(await connecting, models.phase)),
    }
  }

  /**
   * Sends the digit under each scheme in turn. A failure is reported as that scheme's outcome. Nothing is reported
   * after an abort.
   */
  async run(
    digit: Uint8Array,
    report: (scheme: Scheme, news: News) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const teller = (scheme: Scheme) => (news: News) => {
      if (!signal.aborted) report(scheme, news)
    }
    this.onKeyProgress = (progress) => teller('phoenix')({ progress })
    let outage: unknown
    for (const scheme of SCHEMES) {
      const trial = { digit, signal, tell: teller(scheme) }
      const work = () => (scheme === 'phoenix' ? this.certify(trial) : this.predict(scheme, trial))
      try {
        // After an outage, the other schemes fail at once instead of waiting too.
        if (outage) throw outage
        await inTurn(this.mutex, work, signal)
      } catch (error) {
        if (isUnreachable(error)) outage = error
        trial.tell({ outcome: failureOutcome(error, 'digit') })
      }
    }
  }

  private async certify({ digit, signal, tell }: Trial): Promise<void> {
    // Cancelling a digit does not cancel the making of keys.
    const model = await abortable(this.phoenix(), signal)
    const verdict = await this.tap.inputs(
      model.description,
      (payload) => tell({ payload }),
      () => model.certify(imageOf(digit), { signal, onProgress: (progress) => tell({ progress }) }),
    )
    tell({ outcome: verdictOutcome(verdict, model.description) })
  }

  private async predict(binding: Binding, { digit, signal, tell }: Trial): Promise<void> {
    // Both models must have opened, or the other's warm-up frame could be tapped too.
    const opening = { unit: this.csps.unit?.(), phase: this.csps.phase?.() }
    await abortable(Promise.allSettled(Object.values(opening)), signal)
    const model = await opening[binding]
    if (!model) return tell({ outcome: WITHHELD })
    let payload = new Uint8Array()
    const prediction = await this.tap.frames(
      // Keep the last frame. An earlier one is a cancelled digit's, or was lost with a broken stream.
      (frame) => {
        payload = frame
      },
      () => model.predict(imageOf(digit), { signal }),
    )
    tell({
      payload,
      leak: await background.studyFrame(payload, digit),
      outcome: predictionOutcome(prediction),
    })
  }
}
