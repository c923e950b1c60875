// The operators that only a text model may have, or that mean more in one.

import type { OnnxNode } from '../../../common/onnx/protobuf.js'
import { ATTENTION } from './attention.js'
import { FUSED } from './fused.js'
import { NORMS, withNormsJoined } from './norms.js'

const STANDARD = ['veil.transformer', new Map(Object.entries({ ...ATTENTION, ...NORMS }))] as const
const OF_RUNTIME = ['veil.transformer.fused', new Map(Object.entries(FUSED))] as const

export const TRANSFORMER_DOMAINS = new Map<string, (typeof STANDARD)[1]>([STANDARD, OF_RUNTIME])

/** For each domain of a file, the one to which a text model's operators move. */
const MOVES = new Map<string, typeof STANDARD | typeof OF_RUNTIME>([
  ['', STANDARD],
  ['ai.onnx', STANDARD],
  ['com.microsoft', OF_RUNTIME],
])

export function withTransformerOperators(nodes: readonly OnnxNode[]): OnnxNode[] {
  return withNormsJoined(nodes).map((each) => {
    const [domain, operators] = MOVES.get(each.domain) ?? []
    return domain && operators?.has(each.opType) ? { ...each, domain } : each
  })
}
