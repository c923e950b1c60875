import type { Loops, Slots } from '../simulated/slots.js'
import { type FlatSlots, loadAddon } from './addon.js'

const flat = ({ parts, factor, offset }: Slots): FlatSlots => [parts, factor, offset]

export async function nativeLoops(): Promise<Loops> {
  const addon = await loadAddon()
  return {
    addParts: (target, left, right) => addon.addParts(target, ...flat(left), ...flat(right)),
    sumProducts(target, terms, periods) {
      target.fill(0)
      if (terms.length > 1 && terms.every(({ factor, offset }) => factor === 1 && offset === 0))
        addon.addProducts(target, [...terms.map(({ parts }) => parts), ...periods])
      else for (const [at, term] of terms.entries()) addon.addProduct(target, ...flat(term), periods[at])
    },
    multiplySlots: (target, left, right) => addon.multiplySlots(target, ...flat(left), ...flat(right)),
    moveWithNoise: (target, source, step, { draws, deviations, gain }) =>
      addon.moveWithNoise(target, ...flat(source), step, draws, deviations, gain),
    fourDots: addon.fourDots,
  }
}
