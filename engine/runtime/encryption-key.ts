// A caller's public key, with which node-seal makes the encryptions of zero that hide a ciphertext's other half.

import type { KeyLevel } from '../../common/ckks/keys.js'
import { keyPrimes } from '../../common/ckks/keys.js'
import type { CkksParameters } from '../../common/ckks/parameters.js'
import { packRows, unpackSeeded } from '../../common/ckks/residues.js'
import { REFRESH_PRIMES } from '../../common/models/traffic.js'
import { SealContext } from '../../common/seal/context.js'
import { readCiphertext, writeCiphertext } from '../../common/seal/format.js'
import { SealInstance } from '../../common/seal/instance.js'
import { STOCKED_ZEROS } from '../evaluators/key-memory.js'

/** The special prime is divided out again, which leaves no more noise than a rescale does. */
const LEVEL: KeyLevel = { primes: REFRESH_PRIMES, specialPrimes: 1 }

export interface EncryptionKey {
  /** Fresh each time, as `importCiphertext` takes it. */
  encryptZero(): Uint8Array
  /** Makes one ahead of time. False when it has as many as are wanted, or as it may hold. */
  stockOne(wanted: number): boolean
  release(): void
}

/** One small node-seal context, for all callers' keys under these parameters. */
export class EncryptionKeys {
  private constructor(
    private readonly seal: SealInstance,
    private readonly context: SealContext,
    private readonly parameters: CkksParameters,
  ) {}

  static async open(parameters: CkksParameters): Promise<EncryptionKeys> {
    const seal = await SealInstance.load()
    return new EncryptionKeys(seal, new SealContext(seal, parameters, REFRESH_PRIMES, 'top'), parameters)
  }

  load(digit: Uint8Array): EncryptionKey {
    const { seal, context, parameters } = this
    const { CipherText, Encryptor, PublicKey } = seal.library
    const { ringDegree } = parameters
    const refusal = { subject: 'The encryption key', code: 'INVALID_ARGUMENT' } as const
    const { residues, seed } = unpackSeeded(digit, ringDegree, keyPrimes(parameters, LEVEL), refusal)
    const encryptor = seal.borrow(seal.run(PublicKey), (key) => {
      key.loadArray(context.handle, writeCiphertext(context.keyLevel, residues, seed))
      return seal.own(Encryptor(context.handle, key))
    })
    const primes = parameters.primes.slice(0, REFRESH_PRIMES)
    const stock: Uint8Array[] = []
    const made = (): Uint8Array =>
      seal.borrow(seal.run(CipherText), (zero) => {
        encryptor.encryptZero(zero)
        return packRows(seal.save(zero, readCiphertext), ringDegree, [...primes, ...primes])
      })
    return {
      encryptZero: () => stock.pop() ?? made(),
      stockOne: (wanted) => stock.length < Math.min(wanted, STOCKED_ZEROS) && stock.push(made()) > 0,
      release: () => seal.free(encryptor),
    }
  }

  close(): void {
    this.seal.close()
  }
}
