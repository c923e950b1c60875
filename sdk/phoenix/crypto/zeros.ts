import type { SeededCiphertext } from '../../../common/ckks/residues.js'
import type { FreshShape } from '../../../common/ckks/sizes.js'
import { free } from '../../../common/memory.js'
import type { Secret } from './secret.js'

/** Room for a few models' needs. Past it the oldest goes, so that shapes no longer used do not pile up. */
const MAX_STOCK = 24

const nameOf = ({ primes, seedPrimes, period }: FreshShape) => `${primes}/${seedPrimes}/${period}`

/**
 * Encryptions of zero in the shape that travels. They are most of the cost of encrypting and need no message, so
 * they can be made ahead. Two messages on the same one would show their difference, so each is given out once.
 */
export class Zeros {
  private readonly stock: { name: string; zero: SeededCiphertext }[] = []

  constructor(private readonly secret: Secret) {}

  take(shape: FreshShape): SeededCiphertext {
    const index = this.stock.findIndex(({ name }) => name === nameOf(shape))
    return index < 0 ? this.make(shape) : this.stock.splice(index, 1)[0].zero
  }

  /** Makes the first of these that is not in stock. False when all are. */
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
