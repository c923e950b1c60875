import type { SeededCiphertext } from '../../../common/ckks/residues.js'
import type { FreshShape } from '../../../common/ckks/sizes.js'
import { free } from '../../../common/memory.js'
import type { Secret } from './secret.js'

/** Enough for a few models. Beyond it the oldest is dropped, so that shapes no longer used do not pile up. */
const MAX_STOCK = 24

const nameOf = ({ primes, seedPrimes, period }: FreshShape) => `${primes}/${seedPrimes}/${period}`

/**
 * A stock of encryptions of zero. They are most of the cost of encrypting and need no message, so they can be made
 * ahead. Each is given out only once, since two messages on the same one would reveal their difference.
 */
export class ZeroStock {
  private readonly stock: { name: string; zero: SeededCiphertext }[] = []

  constructor(private readonly secret: Secret) {}

  take(shape: FreshShape): SeededCiphertext {
    const index = this.stock.findIndex(({ name }) => name === nameOf(shape))
    return index < 0 ? this.make(shape) : this.stock.splice(index, 1)[0].zero
  }

  /** Makes an encryption for the first of these shapes that is not in stock. Gives false if all are. */
  stockOne(shapes: readonly FreshShape[]): boolean {
    const unclaimed = this.stock.map(({ name }) => name)
    for (const shape of shapes) {
      const index = unclaimed.indexOf(nameOf(shape))
      if (index < 0) {
        if (this.stock.length === MAX_STOCK) this.stock.shift()?.zero.residues.fill(0)
        this.stock.push({ name: nameOf(shape), zero: this.make(shape) })
        return true
      }
      unclaimed.splice(index, 1)
    }
    return false
  }

  wipe(): void {
    for (const { zero } of this.stock.splice(0)) free(zero.residues.fill(0))
  }

  private make({ primes, seedPrimes, period }: FreshShape): SeededCiphertext {
    return this.secret.encryptZero(this.secret.parameters.primes.slice(0, primes), seedPrimes, 2 * period)
  }
}
