import { drawNoise } from '../../common/models/noise.js'
import { classLogits, leadOf } from '../../compiler/graph/exact.js'
import { PlainNetwork } from '../../compiler/graph/network.js'
import type { CompiledModel } from '../../compiler/store/model.js'
import { secureRandom } from '../../engine/math/random.js'
import type { Scores, Verdict } from '../../sdk/index.js'

/** Exact draws that check each certificate's claim. */
const CHECKING_DRAWS = 1000

/** The server's noise is its own, so a certificate is checked by its claim: that its class wins with probability τ. */
export function checkCertificates(
  { description: { certificate }, network }: CompiledModel,
  inputs: readonly Float32Array[],
  answers: readonly (Scores | Verdict)[],
): string {
  if (!certificate) return '–'
  const plain = new PlainNetwork(network)
  const shares = answers.flatMap((answer, index) => {
    if (answer.status !== 'certified') return []
    const input = inputs[index]
    const leads = Array.from(
      drawNoise(certificate.noise, input.length, CHECKING_DRAWS, secureRandom),
      (draw) => {
        const logits = plain.logits(draw.map((noise, feature) => input[feature] + noise))
        return leadOf(classLogits(logits), answer.class)
      },
    )
    return [leads.filter((lead) => lead > 0).length / CHECKING_DRAWS]
  })
  const wrong = shares.filter((share) => share < certificate.tau).length
  return `${shares.length} of ${answers.length}, ${wrong}`
}
