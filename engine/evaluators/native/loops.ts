import { isBare, type Loops, periodsIn, type Slots } from '../simulated/slots.js'
import { type FlatSlots, loadAddon } from './addon.js'

const flat = ({ parts, factor, offset }: Slots): FlatSlots => [parts, factor, offset]

export async function nativeLoops(): Promise<Loops> {
  const addon = await loadAddon()
  return {
    addParts: (target, left, right) => addon.addParts(target, ...flat(left), ...flat(right)),
    sumProducts(targets, terms, tables) {
      if (terms.length > 1 && terms.every(isBare))
        return addon.sumProducts(targets.length, [...targets, ...tables, ...terms.map(({ parts }) => parts)])
      for (const [at, target] of targets.entries()) {
        target.fill(0)
        for (const [term, period] of periodsIn(tables[at], terms.length).entries())
          addon.addProduct(target, ...flat(terms[term]), period)
      }
    },
    multiplySlots: (target, left, right) => addon.multiplySlots(target, ...flat(left), ...flat(right)),
    moveWithNoise: (target, source, step, { draws, deviations, gain }) =>
      addon.moveWithNoise(target, ...flat(source), step, draws, deviations, gain),
    fourDots: addon.fourDots,
  }
}
