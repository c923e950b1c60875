// Connects the message box, the drawing pad and their examples to the panels.

import type { Settings } from '../settings.js'
import { Comparison } from './comparison.js'
import { AREA, frameDigit, SIDE } from './digit.js'
import { find, newContext, wipe } from './dom.js'
import { Intents } from './intents.js'
import { connectMessageBox } from './message-box.js'
import { Pad } from './pad.js'
import { paintGrey } from './paint.js'
import { Panel, restarter } from './panel.js'
import type { Scheme } from './reports.js'

declare const SETTINGS: Settings

for (const tiles of ['cipher', 'leak']) {
  for (const slot of document.querySelectorAll(`.${tiles}`))
    slot.append(find<HTMLTemplateElement>(`#${tiles}`).content.cloneNode(true))
}
const panelOf = (scheme: Scheme) =>
  new Panel(find(`#${scheme}`), 'digit', find(`#summary [href="#${scheme}"]`))
const panels = { phoenix: panelOf('phoenix'), unit: panelOf('unit'), phase: panelOf('phase') }
const framed = find<HTMLCanvasElement>('#framed')
const sendButton = find<HTMLButtonElement>('#send')
const pad = new Pad(find('#pad'), {
  onStrokeStart: () => choose(undefined),
  onStrokeEnd: () => choose(frameDigit(pad.ink())),
})
const pass = new URLSearchParams(location.search).get('pass') ?? undefined
const address = `ws://${location.host}`
const comparison = new Comparison(address, SETTINGS, pass)
connectMessageBox(new Intents(address, SETTINGS, pass))

let digit: Uint8Array | undefined
const startOver = restarter(Object.values(panels))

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

/** Reads an example's pixels. They are grey, and already framed as MNIST's are. */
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
