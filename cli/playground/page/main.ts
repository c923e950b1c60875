// Connects the drawing pad and the examples to the three panels.

import type { Settings } from '../settings.js'
import { Comparison } from './comparison.js'
import { AREA, frameDigit, SIDE } from './digit.js'
import { find, newContext, wipe } from './dom.js'
import { Pad } from './pad.js'
import { paintGrey } from './paint.js'
import { Panel } from './panel.js'
import type { Scheme } from './reports.js'

declare const SETTINGS: Settings

for (const slot of document.querySelectorAll('.leak')) {
  slot.append(find<HTMLTemplateElement>('#leak').content.cloneNode(true))
}
const panelOf = (scheme: Scheme) => new Panel(find(`#${scheme}`), find(`#summary [href="#${scheme}"]`))
const panels = { phoenix: panelOf('phoenix'), unit: panelOf('unit'), phase: panelOf('phase') }
const framed = find<HTMLCanvasElement>('#framed')
const sendButton = find<HTMLButtonElement>('#send')
const pad = new Pad(find('#pad'), {
  onStrokeStart: () => choose(undefined),
  onStrokeEnd: () => choose(frameDigit(pad.ink())),
})
const pass = new URLSearchParams(location.search).get('pass') ?? undefined
const comparison = new Comparison(`ws://${location.host}`, SETTINGS, pass)

let digit: Uint8Array | undefined
let current = new AbortController()

/** Cancels and clears the last digit's answers, so that they are never taken for the next digit's. */
function startOver(status: 'idle' | 'busy'): AbortSignal {
  current.abort()
  current = new AbortController()
  for (const panel of Object.values(panels)) panel.reset(status)
  return current.signal
}

function choose(next: Uint8Array | undefined): void {
  digit = next
  startOver('idle')
  sendButton.disabled = !digit
  if (digit) paintGrey(framed, digit, 0, 255)
  else wipe(framed)
}

function clear(): void {
  pad.clear()
  choose(undefined)
}

function send(): void {
  if (digit) void comparison.run(digit, (scheme, news) => panels[scheme].show(news), startOver('busy'))
}

/** The examples are grey, and framed already. */
function readExample(image: HTMLImageElement): Uint8Array {
  const context = newContext(SIDE, SIDE)
  context.drawImage(image, 0, 0, SIDE, SIDE)
  const { data } = context.getImageData(0, 0, SIDE, SIDE)
  return new Uint8Array(AREA).map((_, pixel) => data[4 * pixel])
}

sendButton.addEventListener('click', send)
find('#clear').addEventListener('click', clear)
for (const button of document.querySelectorAll('#examples button')) {
  const image = find<HTMLImageElement>('img', button)
  button.addEventListener('click', () => {
    pad.show(image)
    choose(readExample(image))
    send()
  })
}
