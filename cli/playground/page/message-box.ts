// Connects the message box and its examples to their panel.

import { find } from './dom.js'
import type { Intents } from './intents.js'
import { Panel, restarter } from './panel.js'

export function connectMessageBox(intents: Intents): void {
  const panel = new Panel(find('#intent'), 'message')
  const form = find<HTMLFormElement>('#ask')
  const box = find<HTMLInputElement>('#message')
  const startOver = restarter([panel])

  box.addEventListener('input', () => startOver('idle'))
  form.addEventListener('submit', (event) => {
    event.preventDefault()
    void intents.run(box.value, (news) => panel.show(news), startOver('busy'))
    // On a narrow screen the answer is below the box.
    find('#intent .answer').scrollIntoView({ block: 'nearest' })
  })
  for (const button of document.querySelectorAll('#messages button')) {
    button.addEventListener('click', () => {
      box.value = String(button.textContent)
      form.requestSubmit()
    })
  }
}
