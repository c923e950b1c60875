import { SealContext } from '../../../common/seal/context.js'
import { type CKKSEncoder, SealInstance } from '../../../common/seal/instance.js'
import { cached } from './cached.js'

/** A node-seal instance, with what is slow to build and depends on no secret. Any number of keys can share it. */
export class SealContexts {
  private readonly contexts = new Map<string, SealContext>()
  private readonly decoders = new Map<SealContext, CKKSEncoder>()

  private constructor(readonly seal: SealInstance) {}

  static async load(): Promise<SealContexts> {
    return new SealContexts(await SealInstance.load())
  }

  /** The context whose keys have exactly these primes. */
  context(ringDegree: number, primes: readonly number[]): SealContext {
    return cached(this.contexts, `${ringDegree}/${primes}`, () =>
      SealContext.over(this.seal, ringDegree, primes),
    )
  }

  decoder(context: SealContext): CKKSEncoder {
    const { seal } = this
    return cached(this.decoders, context, () =>
      seal.run(() => seal.own(seal.library.CKKSEncoder(context.handle))),
    )
  }
}
