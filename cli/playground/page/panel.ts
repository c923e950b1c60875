// One scheme's part of the page. All that comes from the server, such as a label or an error, is set as text.

import { find, textElement, wipe } from './dom.js'
import { paintGrey, paintHistogram, paintSpectrum } from './paint.js'
import type { Leak, News, Outcome, Step, Subject } from './reports.js'

const HEX_BYTES = 12
const STAGES: Record<Step['stage'], string> = {
  downloading: 'Downloading the encoder, this once',
  loading: 'Loading the encoder',
  'making keys': 'Making your keys, this once',
  'uploading keys': 'Sending your public keys',
  encoding: 'Encoding',
  encrypting: 'Encrypting',
  sending: 'Sending',
  queued: "In the server's queue",
  computing: 'The server is computing',
  decrypting: 'Decrypting',
}
const percent = new Intl.NumberFormat('en', { style: 'percent', maximumFractionDigits: 2 })

export class Panel {
  /** `summary` repeats the answer where a narrow screen keeps it in view. */
  constructor(
    private readonly root: HTMLElement,
    private readonly subject: Subject,
    private readonly summary?: HTMLElement,
  ) {
    root.append(find<HTMLTemplateElement>('#answer').content.cloneNode(true))
    this.reset('idle')
  }

  reset(status: 'idle' | 'busy'): void {
    this.root.querySelectorAll('canvas').forEach(wipe)
    for (const part of this.root.querySelectorAll('.explanation, .figures, .match')) part.replaceChildren()
    this.part('.wire').classList.add('empty')
    this.showState(status, status === 'busy' ? 'Getting ready' : `Waiting for a ${this.subject}`)
    URL.revokeObjectURL(this.part<HTMLAnchorElement>('.wire a').href)
  }

  show({ progress, payload, leak, outcome }: News): void {
    if (progress && this.root.dataset.status === 'busy')
      this.showState('busy', STAGES[progress.stage], progress)
    if (payload) this.showPayload(payload)
    if (leak) this.showLeak(leak)
    if (outcome) this.showOutcome(outcome)
  }

  private part<T extends Element = HTMLCanvasElement>(selector: string): T {
    return find<T>(selector, this.root)
  }

  private showState(status: string, words: string, { label = '', fraction = 0 } = {}): void {
    for (const place of [this.root, this.summary ?? []].flat()) {
      place.dataset.status = status
      const headline = find('.headline', place)
      // A screen reader would announce the same words again.
      if (headline.textContent !== words) headline.textContent = words
      find('.label', place).textContent = label
      const bar = find<HTMLProgressElement>('progress', place)
      if (fraction > 0) bar.value = fraction
      else bar.removeAttribute('value')
    }
  }

  private showPayload(bytes: Uint8Array<ArrayBuffer>): void {
    const hex = Array.from(bytes.subarray(0, HEX_BYTES), (byte) => byte.toString(16).padStart(2, '0'))
    this.part('.wire code').textContent = `${hex.join(' ')} …`
    const link = this.part<HTMLAnchorElement>('.wire a')
    link.href = URL.createObjectURL(new Blob([bytes]))
    link.textContent = `Save its ${bytes.length.toLocaleString('en')} bytes`
    this.part('.wire').classList.remove('empty')
    if (!this.root.querySelector('.bytes')) return
    paintGrey(this.part('.bytes'), bytes, 0, 255)
    paintHistogram(this.part('.histogram'), bytes)
  }

  private showLeak({ sent, sentMagnitudes, ownMagnitudes, match, rebuilt }: Leak): void {
    paintGrey(this.part('.sent'), sent, Math.min(...sent), Math.max(...sent))
    paintSpectrum(this.part('.sent-magnitudes'), sentMagnitudes)
    paintSpectrum(this.part('.own-magnitudes'), ownMagnitudes)
    paintGrey(this.part('.rebuilt'), rebuilt, 0, 1)
    paintGrey(this.part('.turned'), rebuilt.toReversed(), 0, 1)
    this.part('.match').textContent = `: ${percent.format(match)} match`
  }

  private showOutcome({ status, label, headline, explanation, figures }: Outcome): void {
    this.showState(status, headline, { label })
    this.part('.explanation').textContent = explanation
    const rows = figures.flatMap(([name, value, className = '']) =>
      [textElement('dt', name), textElement('dd', value)].map((cell) => Object.assign(cell, { className })),
    )
    this.part('.figures').replaceChildren(...rows)
  }
}

/** Gives a function that cancels and clears the last input's answers, so that they are never taken for the next one's. */
export function restarter(panels: readonly Panel[]): (status: 'idle' | 'busy') => AbortSignal {
  let current = new AbortController()
  return (status) => {
    current.abort()
    current = new AbortController()
    for (const panel of panels) panel.reset(status)
    return current.signal
  }
}
