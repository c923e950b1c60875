// The square that one draws on, with a mouse, a pen or a finger.

import { type Ink, MNIST_STROKE } from './digit.js'
import { contextOf, newContext, wipe } from './dom.js'

type Point = readonly [x: number, y: number]

/** The brush's width, as a share of the pad's. */
const BRUSH = 1 / 14
const COPY_SIDE = 200

export class Pad {
  private strokes: Point[][] = []
  private pointer?: number

  constructor(
    private readonly canvas: HTMLCanvasElement,
    { onStrokeStart, onStrokeEnd }: { onStrokeStart(): void; onStrokeEnd(): void },
  ) {
    canvas.addEventListener('pointerdown', (event) => {
      if (!event.isPrimary || event.button !== 0) return
      canvas.setPointerCapture(event.pointerId)
      this.pointer = event.pointerId
      this.strokes.push([])
      this.extend(event)
      onStrokeStart()
    })
    canvas.addEventListener('pointermove', (event) => this.extend(event))
    canvas.addEventListener('lostpointercapture', ({ pointerId }) => {
      if (pointerId !== this.pointer) return
      this.pointer = undefined
      onStrokeEnd()
    })
  }

  clear(): void {
    this.strokes = []
    this.pointer = undefined
    wipe(this.canvas)
    this.canvas.classList.remove('used')
  }

  /** Shows an example. The next stroke starts a new drawing. */
  show(image: HTMLImageElement): void {
    this.clear()
    const { width: side } = this.canvas
    contextOf(this.canvas).drawImage(image, 0, 0, side, side)
    this.canvas.classList.add('used')
  }

  /** The strokes drawn again with a brush in proportion to them, so that a small digit does not become a blot. */
  ink(): Ink {
    const [xs, ys] = [0, 1].map((axis) => this.strokes.flat().map((point) => point[axis]))
    const [left, top] = [Math.min(...xs), Math.min(...ys)]
    const extent = Math.max(1, Math.max(...xs) - left, Math.max(...ys) - top)
    // The drawing takes the middle half of each side, which leaves room for the brush.
    const scale = COPY_SIDE / 2 / extent
    const copy = newContext(COPY_SIDE, COPY_SIDE)
    copy.setTransform(scale, 0, 0, scale, COPY_SIDE / 4 - scale * left, COPY_SIDE / 4 - scale * top)
    this.draw(copy, MNIST_STROKE * extent)
    const { data } = copy.getImageData(0, 0, COPY_SIDE, COPY_SIDE)
    return { values: data.filter((_, at) => at % 4 === 3), width: COPY_SIDE }
  }

  private extend({ pointerId, offsetX, offsetY }: PointerEvent): void {
    if (pointerId !== this.pointer) return
    const { canvas } = this
    const scale = canvas.width / canvas.clientWidth
    this.strokes.at(-1)?.push([scale * offsetX, scale * offsetY])
    wipe(canvas)
    this.draw(contextOf(canvas), BRUSH * canvas.width)
    canvas.classList.add('used')
  }

  private draw(context: CanvasRenderingContext2D, lineWidth: number): void {
    Object.assign(context, { lineWidth, lineCap: 'round', lineJoin: 'round', strokeStyle: 'white' })
    context.beginPath()
    for (const stroke of this.strokes) {
      const [x, y] = stroke[0]
      // A line of no length is not drawn, and a tap should leave a dot.
      context.moveTo(x - 0.01, y)
      for (const point of stroke) context.lineTo(...point)
    }
    context.stroke()
  }
}
