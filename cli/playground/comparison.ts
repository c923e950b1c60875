// Sends one digit under each scheme, and reports what left this process and what came back.

import { Mutex } from 'async-mutex'
import { abortable, inTurn } from '../../common/waiting.js'
import type { CspsModel, ImageBytes, PhoenixModel, Progress, VeilClient } from '../../sdk/index.js'
import { CSPS_MODELS, openExampleCsps, PHOENIX_MODEL } from '../examples.js'
import { studyFrame } from './leak.js'
import { failureOutcome, predictionOutcome, verdictOutcome } from './outcomes.js'
import { AREA, SIDE } from './page/digit.js'
import type { News, Report, Scheme } from './page/reports.js'
import { tapFrames, tapInputs } from './wiretap.js'

type Binding = keyof typeof CSPS_MODELS

interface Trial {
  readonly digit: Uint8Array
  readonly signal: AbortSignal
  tell(news: News): void
}

function imageOf(digit: Uint8Array): ImageBytes {
  return { data: digit, width: SIDE, height: SIDE, channels: 1 }
}

/** Opens at the first call, and again only after a failure. */
function lazily<T>(open: () => Promise<T>): () => Promise<T> {
  let opening: Promise<T> | undefined
  return () => {
    opening ??= open().catch((error) => {
      opening = undefined
      throw error
    })
    return opening
  }
}

async function openWarm(client: VeilClient, binding: Binding): Promise<CspsModel> {
  const model = await openExampleCsps(client, CSPS_MODELS[binding])
  // The first frame loads the networks, which would hide what a prediction costs.
  await model.predict(imageOf(new Uint8Array(AREA))).catch(async (error) => {
    await model.close()
    throw error
  })
  return model
}

export class Comparison {
  /** One prediction at a time, so that a tapped message has one owner and times are not mixed. */
  private readonly mutex = new Mutex()
  private readonly phoenix: () => Promise<PhoenixModel>
  private readonly csps: Record<Binding, () => Promise<CspsModel>>
  private onKeyProgress?: (progress: Progress) => void

  /** Starts on Phoenix's keys at once, so that they are made while the first digit is drawn. */
  constructor(client: VeilClient) {
    const onProgress = (progress: Progress) => this.onKeyProgress?.(progress)
    this.phoenix = lazily(() => client.phoenix(PHOENIX_MODEL, { onProgress }))
    this.csps = {
      unit: lazily(() => openWarm(client, 'unit')),
      phase: lazily(() => openWarm(client, 'phase')),
    }
    // The first digit tries again, and shows the failure.
    this.phoenix().catch(() => {})
  }

  /** The quick schemes go first. One that fails reports that as its outcome, and the rest go on. */
  run(digit: Uint8Array, report: (report: Report) => void, signal: AbortSignal): Promise<void> {
    return inTurn(
      this.mutex,
      async () => {
        for (const scheme of ['unit', 'phase', 'phoenix'] satisfies Scheme[]) {
          if (signal.aborted) return
          const trial = { digit, signal, tell: (news: News) => report({ scheme, ...news }) }
          const work = scheme === 'phoenix' ? this.certify(trial) : this.predict(scheme, trial)
          await work.catch((error) => trial.tell({ outcome: failureOutcome(error) }))
        }
      },
      signal,
    )
  }

  private async certify({ digit, signal, tell }: Trial): Promise<void> {
    const onProgress = (progress: Progress) => tell({ progress })
    this.onKeyProgress = onProgress
    // Cancelling a digit leaves the keys in the making.
    const model = await abortable(this.phoenix(), signal)
    const verdict = await tapInputs(
      model.description,
      (ciphertext) => tell({ payload: ciphertext.toString('base64') }),
      () => model.certify(imageOf(digit), { signal, onProgress }),
    )
    tell({ outcome: verdictOutcome(verdict, model.description) })
  }

  private async predict(binding: Binding, { digit, signal, tell }: Trial): Promise<void> {
    const model = await abortable(this.csps[binding](), signal)
    const frames: Buffer[] = []
    const prediction = await tapFrames(
      (frame) => frames.push(frame),
      () => model.predict(imageOf(digit), { signal }),
    )
    // Any later ones are copies, sent again after a broken stream.
    const [frame] = frames
    tell({ payload: frame.toString('base64'), leak: studyFrame(frame, digit) })
    tell({ outcome: predictionOutcome(prediction) })
  }
}
