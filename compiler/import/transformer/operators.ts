// The operators that only a text model may have, or that mean more in one.

import type { OnnxNode } from '../../../common/onnx/protobuf.js'
import type { Operators } from '../operators/call.js'
import { ATTENTION } from './attention.js'
import { NORMS, withNormsJoined } from './norms.js'

export const TRANSFORMER_DOMAIN = 'veil.transformer'
export const TRANSFORMER_OPERATORS: Operators = { ...ATTENTION, ...NORMS }

export function withTransformerOperators(nodes: readonly OnnxNode[]): OnnxNode[] {
  const isOwn = ({ opType, domain }: OnnxNode): boolean =>
    Object.hasOwn(TRANSFORMER_OPERATORS, opType) && (domain === '' || domain === 'ai.onnx')
  return withNormsJoined(nodes).map((each) => (isOwn(each) ? { ...each, domain: TRANSFORMER_DOMAIN } : each))
}
