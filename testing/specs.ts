// What a test says of the models that it wants served.

import { createHash } from 'node:crypto'
import type {
  CertificateSettings,
  CspsDescription,
  InputDescription,
  Link,
} from '../common/models/description.js'
import { withPixelsAtEnds } from '../common/models/pixels.js'

/** The range is 0 to 1 unless it is given. */
export type InputSpec = Pick<InputDescription, 'shape'> & Partial<InputDescription>

interface Spec {
  name: string
  /** 16 hex digits, for an app that pins a version. */
  version?: string
  labels: readonly string[]
  input: InputSpec
}

export interface PhoenixSpec extends Spec {
  scheme: 'phoenix'
  /** A certified class or an abstention, which is the default; or for each label a score, a tag's score, or a regression's value. */
  reveal?: 'verdict' | 'scores' | 'tags' | 'values'
  /** A verdict's settings. The defaults are those of `veil compile --sigma 0.5`. */
  certificate?: Partial<Pick<CertificateSettings, 'noise' | 'tau' | 'alpha' | 'samples'>>
  /** For scores or tags: adds `probabilities` to the answer. */
  link?: Link
}

export interface CspsSpec extends Spec {
  scheme: 'csps'
  /** `phase` unless it is given. An app opens a `unit` model only with `acceptLeak`. */
  binding?: CspsDescription['binding']
}

export type ModelSpec = PhoenixSpec | CspsSpec

const digits = { labels: [...'0123456789'], input: { shape: [1, 28, 28] } }

/** These have the inputs and labels of the example models with the same names. */
export const DEFAULT_MODELS: readonly ModelSpec[] = [
  { scheme: 'phoenix', name: 'mnist-phoenix', ...digits },
  { scheme: 'csps', name: 'mnist-csps', ...digits },
]

/** The part of a description that both schemes have. */
export function termsOf(spec: ModelSpec) {
  const { scheme, name, version, labels, input } = spec
  return {
    formatVersion: 1,
    scheme,
    name,
    // As a real model's does, the version changes with the description.
    version: version ?? createHash('sha256').update(JSON.stringify(spec)).digest('hex').slice(0, 16),
    createdAt: new Date().toISOString(),
    labels,
    input: withPixelsAtEnds({ min: [0], max: [1], ...input }),
  }
}
