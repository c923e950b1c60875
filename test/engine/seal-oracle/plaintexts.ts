import { residueOf } from '../../../common/ckks/modular.js'
import { type CkksParameters, slotCount } from '../../../common/ckks/parameters.js'
import { scaledPeriod } from '../../../common/ckks/slots.js'
import { UNIT_SCALE, writePlaintext } from '../../../common/seal/format.js'
import type { CKKSEncoder, PlainText, SealInstance } from '../../../common/seal/instance.js'
import type { Plaintext } from '../../../engine/evaluator.js'
import { checkCoefficients, checkPrimeCount } from '../../../engine/evaluators/checks.js'
import { Ntt } from '../../../engine/evaluators/reference/ntt.js'
import { fromCoefficients, stretch } from '../../../engine/evaluators/reference/polynomial.js'
import { joinRows } from '../../../engine/evaluators/reference/wire.js'
import type { Chain } from './keys.js'

export interface WasmPlaintext extends Plaintext {
  readonly saved: Uint8Array
}

/** Keeps each plaintext as SEAL's bytes, which need no freeing. */
export class PlaintextStore {
  private readonly encoder: CKKSEncoder
  private readonly transforms: Ntt[] = []

  constructor(
    private readonly seal: SealInstance,
    private readonly parameters: CkksParameters,
    private readonly chain: Chain,
  ) {
    this.encoder = seal.own(seal.library.CKKSEncoder(chain.context.handle))
  }

  encode(values: Float64Array, scale: number, primes: number): WasmPlaintext {
    const { seal } = this
    const { context, evaluator } = this.chain
    const period = scaledPeriod(this.parameters, values, scale)
    const slots = new Float64Array(slotCount(this.parameters)).map((_, slot) => period[slot % period.length])
    // node-seal encodes at the top level only.
    return this.withEmpty((top) => {
      seal.withPool((pool) => this.encoder.encode(slots, UNIT_SCALE, top, pool))
      context.withLevelId(primes, (id) => evaluator.plainModSwitchTo(top, id, top))
      return { primes, saved: seal.save(top, (bytes) => bytes.slice()) }
    })
  }

  /** node-seal transforms coefficients only for its integer schemes. */
  encodeCoefficients(coefficients: BigInt64Array, primes: number): WasmPlaintext {
    const { parameters, transforms } = this
    checkPrimeCount(parameters, primes)
    checkCoefficients(parameters, coefficients)
    for (const prime of parameters.primes.slice(transforms.length, primes)) {
      transforms.push(new Ntt(parameters.ringDegree, prime))
    }
    return this.fromResidues(joinRows(fromCoefficients(transforms.slice(0, primes), coefficients)), primes)
  }

  /** The same integer in every slot: a constant polynomial, whose NTT form is that constant throughout. */
  constant(integer: bigint, primes: number): WasmPlaintext {
    const residues = Uint32Array.from(this.parameters.primes.slice(0, primes), (prime) =>
      residueOf(integer, prime),
    )
    return this.fromResidues(stretch(residues, primes * this.parameters.ringDegree), primes)
  }

  use({ saved }: WasmPlaintext, use: (handle: PlainText) => void): void {
    this.withEmpty((handle) => {
      handle.loadArray(this.chain.context.handle, saved)
      use(handle)
    })
  }

  private fromResidues(residues: Uint32Array, primes: number): WasmPlaintext {
    return { primes, saved: writePlaintext(this.chain.context.level(primes), residues) }
  }

  private withEmpty<Result>(use: (handle: PlainText) => Result): Result {
    const { seal } = this
    return seal.withPool((pool) => seal.borrow(seal.library.PlainText({ pool }), use))
  }
}
