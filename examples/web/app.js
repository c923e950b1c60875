// veil serve --models examples/models --web-listen 127.0.0.1:50052 --web-origin http://localhost:5173
// npx vite examples/web

import { connect } from 'veil-inference/sdk'

const SERVER = 'ws://127.0.0.1:50052'
const SIDE = 28
const [picker, output] = document.querySelectorAll('input, output')

/** Grey pixels, with transparency as black. The weights are ITU-R BT.601's, as in Pillow and torchvision. */
async function pixelsOf(file) {
  const image = await createImageBitmap(file)
  const canvas = new OffscreenCanvas(SIDE, SIDE).getContext('2d')
  canvas.fillRect(0, 0, SIDE, SIDE)
  canvas.imageSmoothingQuality = 'high'
  canvas.drawImage(image, 0, 0, SIDE, SIDE)
  image.close()
  const rgba = canvas.getImageData(0, 0, SIDE, SIDE).data
  const data = new Uint8ClampedArray(SIDE * SIDE).map(
    (_, at) => 0.299 * rgba[4 * at] + 0.587 * rgba[4 * at + 1] + 0.114 * rgba[4 * at + 2],
  )
  // The model would certify a blank picture as some digit.
  if (data.every((level) => level === data[0]))
    throw new Error('It is blank. Give a light digit on a dark ground.')
  return { data, width: SIDE, height: SIDE, channels: 1 }
}

const connecting = connect(SERVER)

async function classify(file) {
  const onProgress = ({ stage, fraction }) => {
    output.value = `${file.name}: ${stage}, ${Math.floor(100 * fraction)}%`
  }
  // The last answer goes at once, so that it is never taken for this file's.
  onProgress({ stage: 'connecting', fraction: 0 })
  const pixels = await pixelsOf(file)
  // Keys are made on the first visit, and then found in IndexedDB.
  const model = await (await connecting).phoenix('mnist-phoenix', { onProgress })
  const { status, label, radius } = await model.certify(pixels, { onProgress })
  return status === 'certified' ? `Certified ${label}, within radius ${radius}` : 'Abstained'
}

picker.addEventListener('change', async () => {
  const [file] = picker.files
  if (!file) return
  // Otherwise choosing the same file again, to retry it, would fire no event.
  picker.value = ''
  picker.disabled = true
  const answer = await classify(file).catch((error) => error.message)
  output.value = `${answer} (${file.name})`
  picker.disabled = false
})
