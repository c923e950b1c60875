// The pixels that a convolution or a pooling reads for each output. Only those at an image's borders differ in their
// footprint, so an image of any size has few footprints.

/** How a kernel moves along one axis. */
export interface Slide {
  readonly inputs: number
  readonly outputs: number
  readonly taps: number
  readonly stride: number
  readonly dilation: number
  /** The padding at the start of the axis. */
  readonly before: number
  /** The stride is then that of the output: tap t carries input i to output i · stride + t · dilation − before. */
  readonly isTransposed?: boolean
}

/** The taps that fall inside the image, and each one's pixel as an offset from the first, in ascending order. */
export interface Footprint {
  readonly taps: readonly number[]
  readonly offsets: readonly number[]
}

/** Each array has a value for each output position. */
export interface ReceptiveFields {
  readonly footprints: readonly Footprint[]
  readonly footprintOf: Int32Array
  readonly firstPixels: Int32Array
  /** The pixel under the middle tap, or −1 where that is padding. */
  readonly centres: Int32Array
}

const POINT: ReceptiveFields = {
  footprints: [{ taps: [0], offsets: [0] }],
  footprintOf: Int32Array.of(0),
  firstPixels: Int32Array.of(0),
  centres: Int32Array.of(0),
}

export function receptiveFields(slides: readonly Slide[]): ReceptiveFields {
  return slides.reduce(withAxis, POINT)
}

/** The pixel under a tap, or −1 for padding. */
export function pixelAt(slide: Slide, output: number, tap: number): number {
  const { inputs, stride, dilation, before } = slide
  const pixel = slide.isTransposed
    ? (output + before - tap * dilation) / stride
    : output * stride + tap * dilation - before
  return Number.isInteger(pixel) && pixel >= 0 && pixel < inputs ? pixel : -1
}

/** The padding that the last window reads at the axis's end. */
export function paddingAfter({ inputs, outputs, taps, stride, dilation, before }: Slide): number {
  return Math.max(0, (outputs - 1) * stride + (taps - 1) * dilation + 1 - before - inputs)
}

function alongAxis(slide: Slide): ReceptiveFields {
  const allTaps = Array.from({ length: slide.taps }, (_, tap) => tap)
  if (slide.isTransposed) allTaps.reverse()
  const numbers = new Map<string, number>()
  const footprints: Footprint[] = []
  const [footprintOf, firstPixels, centres] = [0, 1, 2].map(() => new Int32Array(slide.outputs))
  for (let output = 0; output < slide.outputs; output++) {
    const taps = allTaps.filter((tap) => pixelAt(slide, output, tap) >= 0)
    const first = taps.length > 0 ? pixelAt(slide, output, taps[0]) : 0
    const name = taps.join()
    if (!numbers.has(name)) {
      numbers.set(name, footprints.length)
      footprints.push({ taps, offsets: taps.map((tap) => pixelAt(slide, output, tap) - first) })
    }
    footprintOf[output] = numbers.get(name) as number
    firstPixels[output] = first
    centres[output] = slide.isTransposed ? -1 : pixelAt(slide, output, (slide.taps - 1) >> 1)
  }
  return { footprints, footprintOf, firstPixels, centres }
}

/** The fields of an image that has one more axis, after its others. */
function withAxis(outer: ReceptiveFields, slide: Slide): ReceptiveFields {
  const inner = alongAxis(slide)
  const paired = (slow: Int32Array, fast: Int32Array, size: number): Int32Array =>
    new Int32Array(slow.length * fast.length).map((_, at) => {
      const [major, minor] = [slow[Math.floor(at / fast.length)], fast[at % fast.length]]
      return major < 0 || minor < 0 ? -1 : major * size + minor
    })
  return {
    footprints: outer.footprints.flatMap((slow) =>
      inner.footprints.map((fast) => ({
        taps: slow.taps.flatMap((major) => fast.taps.map((minor) => major * slide.taps + minor)),
        offsets: slow.offsets.flatMap((major) => fast.offsets.map((minor) => major * slide.inputs + minor)),
      })),
    ),
    footprintOf: paired(outer.footprintOf, inner.footprintOf, inner.footprints.length),
    firstPixels: paired(outer.firstPixels, inner.firstPixels, slide.inputs),
    centres: paired(outer.centres, inner.centres, slide.inputs),
  }
}
