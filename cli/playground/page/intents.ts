// Sends one message to the text example, and reports what left the page and what came back.

import { Mutex } from 'async-mutex'
import { connect, type PhoenixModel, type Scores } from 'veil-inference/sdk'
import { abortable, inTurn } from '../../../common/waiting.js'
import { ENCODER_URL, type EncoderNews, type Settings } from '../settings.js'
import { untilItOpens } from './opening.js'
import { failureOutcome, intentOutcome, noEncoderOutcome } from './outcomes.js'
import type { News, Step } from './reports.js'
import { Wiretap } from './wiretap.js'

class NoEncoder extends Error {}

/** Has the command download the encoder, unless it has it. */
async function prepareEncoder(onProgress: (step: Step) => void): Promise<void> {
  const { body } = await fetch(ENCODER_URL, { method: 'POST' })
  const reader = (body as ReadableStream).pipeThrough(new TextDecoderStream()).getReader()
  let text = ''
  let news: EncoderNews = {}
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    text += next.value
    news = JSON.parse(text.split('\n').at(-2) ?? '{}')
    const { fraction = 1 } = news
    onProgress(fraction < 1 ? { stage: 'downloading', fraction } : { stage: 'loading', fraction: 0 })
  }
  if (!news.isReady) throw new NoEncoder(news.error)
}

export class Intents {
  /** One prediction at a time, so that a tapped message has one owner. */
  private readonly mutex = new Mutex()
  private readonly tap = new Wiretap()
  private readonly model: () => Promise<PhoenixModel<Scores>>
  private onOpening?: (step: Step) => void

  /** It has a client of its own, so that a digit's messages never reach its tap. */
  constructor(address: string, { models, ...options }: Settings, token?: string) {
    const connected = untilItOpens(() => connect(address, { ...options, token, onSend: this.tap.onSend }))
    const onProgress = (step: Step) => this.onOpening?.(step)
    this.model = untilItOpens(async () => {
      const client = await connected()
      // A server that lacks the model is not worth a download.
      await client.describe(models.text)
      await prepareEncoder(onProgress)
      return client.phoenix<Scores>(models.text, { encoder: ENCODER_URL, onProgress })
    })
  }

  /** Sends the message. A failure is reported as the outcome. Nothing is reported after an abort. */
  async run(message: string, report: (news: News) => void, signal: AbortSignal): Promise<void> {
    const tell = (news: News) => {
      if (!signal.aborted) report(news)
    }
    const onProgress = (progress: Step) => tell({ progress })
    this.onOpening = onProgress
    try {
      // Cancelling a message cancels neither the download nor the making of keys.
      const model = await abortable(this.model(), signal)
      const predict = async (): Promise<Scores> => {
        const started = performance.now()
        const answer = await model.predict(message, { signal, onProgress })
        // The time that is shown includes the encoder's.
        return { ...answer, seconds: (performance.now() - started) / 1000 }
      }
      const tapped = () => this.tap.inputs(model.description, (payload) => tell({ payload }), predict)
      tell({ outcome: intentOutcome(await inTurn(this.mutex, tapped, signal), model.description) })
    } catch (error) {
      tell({
        outcome:
          error instanceof NoEncoder ? noEncoderOutcome(error.message) : failureOutcome(error, 'message'),
      })
    }
  }
}
