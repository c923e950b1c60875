// What a client may know about a model. It is `model.json` on disk, and what the Models service returns.

import * as z from 'zod'
import { VeilError } from '../errors.js'
import { formulaStep } from '../formula.js'

/** The formats of description that this Veil reads. Format 1 is a CSPS model's; `formatFor` gives a Phoenix model's. */
export const DESCRIPTION_FORMATS = [1, 2, 3] as const
/** The versions of a description's `packing` and `result` that this Veil reads. */
export const PART_VERSIONS = { packing: [1], result: [1, 2] } as const
/** The plans that the compiler writes. */
export const PLAN_NAMES: readonly PlanName[] = ['light', 'one-round']
/** A server may name its plans freely. A client gives meaning only to `light`: no other plan may ask for refreshes. */
export const PLAN_NAME = /^[a-z0-9-]{1,32}$/
/** `one-vs-rest` is a sigmoid of each score, over their sum. Under `identity` the scores are probabilities already. */
export const LINKS = ['softmax', 'sigmoid', 'one-vs-rest', 'identity'] as const
export const DESCRIPTION_FILE = 'model.json'
/** Names become folder names and log fields, so they are plain. */
export const MODEL_NAME = /^[a-z0-9][a-z0-9._-]{0,63}$/

// The most slots of a ciphertext. A description comes from an untrusted server, so every list and count in it has such
// a bound.
export const MAX_SLOTS = 2 ** 14
export const MAX_CLASSES = 10_000
const MAX_PLANS = 8
const MAX_PRIMES = 128
export const MAX_KEYS = 64
/** Bounds what a client allocates for one input. A 3 × 1024 × 1024 image fits. */
export const MAX_FEATURES = 2 ** 22
/** The most refreshes in one prediction. At the `light` plan's sizes that is at most 880 MB. */
export const MAX_REFRESHES = 1024
/** The most halvings in one refresh, whose trace then takes 32 key switches at the top level. */
const MAX_HALVINGS = 5
export const MAX_SAMPLES = 100_000
/** The most input ciphertexts of a bulk call that a description of format 2 may have. */
export const MAX_UPLOAD_CIPHERTEXTS = 16
/** The most values of one encoded Phoenix input, and below it the most input ciphertexts of one call. */
export const MAX_INPUT_VALUES = 2 ** 18
export const MAX_INPUT_CIPHERTEXTS = 64
export const MAX_PACKED_SLOTS = MAX_INPUT_CIPHERTEXTS * MAX_SLOTS
/** The most transforms of one column: the 255 edges of its bins, and a few more. */
export const MAX_TRANSFORMS = 300
/** The most values of a regression's result, and below it the most ciphertexts of any result. */
export const MAX_RESULT_VALUES = 2 ** 16
const MAX_RESULT_CIPHERTEXTS = 16
/** The most steps of an ending. An isotonic calibration takes two for each of its levels. */
export const MAX_ENDING_STEPS = 2 ** 13

const count = z.int().positive()
const text = z.string().min(1).max(256)
const perFeature = z.array(z.number()).min(1).max(MAX_INPUT_VALUES)
const shape = z.array(count.max(MAX_INPUT_VALUES)).min(1).max(3)
const share = z.number().min(0).max(1)

/** `transforms.ts` has what each computes. A power transform is of (x − offset) · scale. */
const transform = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('threshold'), at: z.number() }),
  z.object({
    kind: z.enum(['yeo-johnson', 'box-cox']),
    lambda: z.number(),
    offset: z.number(),
    scale: z.number(),
  }),
])

/** What a table's column may hold besides a number in its range. `columns.ts` has how each is encoded. */
const column = z.object({
  isText: z.boolean(),
  /** The values that the model tells apart by name. Numbers are written in decimal. */
  categories: z.array(z.string().max(256)).max(MAX_SLOTS),
  /** Whether a value that is not one of the categories is accepted too. */
  takesOthers: z.boolean(),
  /** Whether the model has a rule for a missing number. */
  takesMissing: z.boolean(),
  /** The column is never encrypted or sent, so no answer depends on it. */
  isIgnored: z.boolean(),
  /** The least difference between two of its values, or 0 where they have no such steps. */
  step: z.number().min(0),
  /** Its categories are whole numbers that 32-bit floats cannot tell apart, so they are matched in 64 bits. */
  isExact: z.boolean().optional(),
  /** Functions of its number that the client computes and encrypts beside it. */
  transforms: z.array(transform).max(MAX_TRANSFORMS).optional(),
})

/** One value for all channels, or one for each. Both lists are empty where the values are unknown. */
const pixelRange = z.object({ black: z.array(z.number()).max(4), white: z.array(z.number()).max(4) })

/** The `encoder.veil` that the client runs first, by its SHA-256, and the kind of input that it takes. */
const encoderRef = z.object({
  digest: z.string().regex(/^[0-9a-f]{64}$/),
  kind: z.enum(['text', 'image', 'values']),
})

const input = z.object({
  /** Channels first for an image, and one number for a row of features. */
  shape,
  /** One bound for all features, or one for each. */
  min: perFeature,
  max: perFeature,
  features: z.array(text).max(MAX_SLOTS).optional(),
  /** One for each feature. Absent when all are plain numbers. */
  columns: z.array(column).max(MAX_SLOTS).optional(),
  /** The values of black and white for the model. `pixelRangeOf` gives the default where this is absent. */
  pixels: pixelRange.optional(),
  /** If the model has an encoder, the other fields describe the encoder's output. */
  encoder: encoderRef.optional(),
})

const model = z.object({
  formatVersion: z.literal(1),
  name: z.string().regex(MODEL_NAME),
  version: z.string().regex(/^[0-9a-f]{16}$/),
  createdAt: z.iso.datetime(),
  labels: z.array(text).min(2).max(MAX_CLASSES),
  input,
})

const primeCount = count.max(MAX_PRIMES)

const keyLevel = { primes: primeCount, specialPrimes: primeCount.default(1) }

export const keySpecs = z
  .array(
    z.discriminatedUnion('kind', [
      z.object({ kind: z.literal('relinearization'), ...keyLevel }),
      z.object({ kind: z.literal('conjugation'), ...keyLevel }),
      z.object({ kind: z.literal('rotation'), step: count, ...keyLevel }),
      z.object({ kind: z.literal('encryption'), ...keyLevel }),
    ]),
  )
  .max(MAX_KEYS)

const encryption = z.object({
  ringDegree: count,
  primes: z.array(count).min(1).max(MAX_PRIMES),
  specialPrime: count,
  keys: keySpecs,
})

/**
 * Of the encoded input x, slot t holds (x[f] − offset[f]) · gain[f] for f = slotFeatures[t mod its length], or 0 for −1.
 * Where x is several copies end to end, `offset` and `gain` repeat for each.
 */
const packing = z.object({
  version: z.literal(PART_VERSIONS.packing),
  slotFeatures: z.array(z.int().min(-1)).min(1).max(MAX_PACKED_SLOTS),
  offset: perFeature,
  gain: perFeature,
  scale: z.number().positive(),
})

/**
 * Where to read the answer. For scores, slot `slots[c]` holds logit c. For a verdict it holds votes − votesNeeded + 1
 * if c is the preselected class, and every other slot is 0.
 */
const result = z.object({
  /** In version 2, a verdict's slot holds the votes themselves. */
  version: z.literal(PART_VERSIONS.result),
  primes: primeCount,
  scale: z.number().positive(),
  /** Slots are numbered across ciphertexts: slot s of ciphertext p is p · (slots ÷ rows) + s. */
  slots: z.array(z.int().min(0)).min(1).max(MAX_RESULT_VALUES),
  /** How many ciphertexts the result has, all with the same primes, scale and period. Absent means 1. */
  ciphertexts: count.max(MAX_RESULT_CIPHERTEXTS).optional(),
  /** If the result's slots repeat with this period, only c₀'s projection on that subring is sent. */
  period: count.optional(),
  /** A score this large means that a value has overflowed, or left its polynomial's range. */
  limit: z.number().positive().optional(),
  /** The last ciphertext is the range guard: no slot may pass `limit`. Each input's slots repeat every `period`. */
  guard: z.object({ limit: z.number().positive(), period: count.max(MAX_SLOTS) }).optional(),
})

const perScore = z.array(z.number()).min(1).max(MAX_CLASSES)

/**
 * What the client makes of the decrypted scores. Score i becomes offset[i] + gain[i] · score. Each `arity` of those in
 * turn are the arguments of `formula`, and `outputs` picks among its values.
 */
const ending = z.object({
  gain: perScore,
  offset: perScore,
  arity: count.max(MAX_CLASSES),
  formula: z.array(formulaStep).max(MAX_ENDING_STEPS),
  outputs: z.array(z.int().min(0)).min(1).max(MAX_CLASSES),
})

const noise = z.discriminatedUnion('guarantee', [
  z.object({ guarantee: z.literal('l2'), sigma: z.number().positive() }),
  z.object({ guarantee: z.literal('l1'), halfWidth: z.number().positive() }),
  /** One σ for each feature; 0 for a feature that must be equal. */
  z.object({ guarantee: z.literal('fairness'), sigma: z.array(z.number().min(0)).min(1).max(MAX_SLOTS) }),
])

const certificate = z.object({
  noise,
  tau: z.number().gt(0.5).lt(1),
  alpha: z.number().gt(0).lt(1),
  samples: count.max(MAX_SAMPLES),
  preselectSamples: count.max(MAX_SAMPLES),
  votesNeeded: count,
  radius: z.number().positive(),
  argmax: z.enum(['minimax', 'cheon']),
  /** A bound on the probability that the argmax miscounts a sample. `votesNeededFor` charges it. */
  violation: z.number().gt(0).lt(0.5).optional(),
  /** The noise goes on the input of the model's encoder, so the client draws it. `copies.ts` has what it sends. */
  drawnByClient: z.literal(true).optional(),
})

const planName = z.string().regex(PLAN_NAME)

/** The parts of a refresh's two ciphertexts that travel. `RefreshShape` says what each field means. */
export const refreshCut = z.object({
  maskedPeriod: count,
  period: count,
  real: z.boolean(),
  halvings: z.int().min(0).max(MAX_HALVINGS),
})

/** The ciphertexts of one call. */
const protocol = z.object({
  encryption,
  upload: z.object({
    /** The input's level, and the period whose subring is sent. */
    primes: primeCount,
    period: count,
    /** How many inputs share the call. Slot t of input r is at t · rows + r, in the result too. */
    rows: count.max(MAX_SLOTS).default(1),
    /** How many ciphertexts the input takes. The packing's slots are divided among them in order. */
    ciphertexts: count.max(MAX_INPUT_CIPHERTEXTS).default(1),
  }),
  /** For each round of refreshes, the number of primes at which the client returns each of its ciphertexts. */
  refreshes: z.array(z.array(primeCount).min(1).max(MAX_REFRESHES)).max(MAX_REFRESHES),
  /** One for each refresh, in order. Absent when all travel whole. */
  refreshCuts: z.array(refreshCut).max(MAX_REFRESHES).optional(),
  packing,
  result,
})

/** A model under one of its plans. */
const phoenix = model.extend({
  formatVersion: z.literal([2, 3]),
  scheme: z.literal('phoenix'),
  /** None for a regression, which reveals its values. */
  labels: z.array(text).max(MAX_CLASSES),
  plan: planName,
  /** The names of all the model's plans, the default first. */
  plans: z.array(planName).min(1).max(MAX_PLANS),
  ...protocol.shape,
  /** The same plan for many inputs in one call. Absent if that would be no cheaper. */
  bulk: protocol.optional(),
  /** Absent when the model reveals its scores instead of a verdict. */
  certificate: certificate.optional(),
  /** Absent when the slots hold the scores or values as they are. */
  ending: ending.optional(),
  /** What turns the scores, after any ending, into probabilities. */
  link: z.enum(LINKS).optional(),
  /** Each label is a tag of its own, which applies when its probability is over ½ or, with no link, its score over 0. */
  multiLabel: z.literal(true).optional(),
  /** The result has 1 in the slot of the top class, or is all 0 where that is too close to tell. */
  revealsClass: z.literal(true).optional(),
  /** The model has polynomials but no range guard, as one that release 0.2 compiled does. */
  isUnguarded: z.boolean().optional(),
})

const csps = model.extend({
  scheme: z.literal('csps'),
  binding: z.enum(['unit', 'phase']),
  outputShape: shape,
  /**
   * The accuracy of the best measured attack on what the server sees, of guessing, and of that attack on plain images.
   */
  audit: z.object({ attack: text, accuracy: share, chance: share, control: share }).optional(),
})

/** The part of a CSPS description that a head also holds. */
export const cspsTerms = csps.pick({
  version: true,
  binding: true,
  labels: true,
  input: true,
  outputShape: true,
})

const description = z.discriminatedUnion('scheme', [phoenix, csps])

export type PlanName = 'light' | 'one-round' | (string & {})
export type Link = (typeof LINKS)[number]
export type Transform = z.infer<typeof transform>
export type PixelRange = z.infer<typeof pixelRange>
export type EncoderRef = z.infer<typeof encoderRef>
export type Ending = z.infer<typeof ending>
export type Column = z.infer<typeof column>
export type InputDescription = z.infer<typeof input>
export type Encryption = z.infer<typeof encryption>
export type Packing = z.infer<typeof packing>
export type ResultLayout = z.infer<typeof result>
export type RefreshCut = z.infer<typeof refreshCut>
export type Protocol = z.infer<typeof protocol>
export type Noise = z.infer<typeof noise>
export type CertificateSettings = z.infer<typeof certificate>
export type PhoenixDescription = z.infer<typeof phoenix>
/** How a result's slots become the model's answer. */
export type OutputTerms = Pick<PhoenixDescription, 'ending' | 'link' | 'multiLabel'>
export type CspsDescription = z.infer<typeof csps>
export type ModelDescription = z.infer<typeof description>

export function parseDescription(value: unknown): ModelDescription {
  const parsed = description.safeParse(value)
  if (parsed.success) return parsed.data
  const [{ path, message }] = parsed.error.issues
  const hint = /^(formatVersion|(packing|result),version)$/.test(path.join())
    ? '; it may need a newer Veil'
    : ''
  throw new VeilError(
    'INVALID_ARGUMENT',
    `The model's description is invalid at ${path.join('.')}: ${message}${hint}.`,
  )
}

export function protocolOf({
  encryption,
  upload,
  refreshes,
  refreshCuts,
  packing,
  result,
}: Protocol): Protocol {
  return { encryption, upload, refreshes, ...(refreshCuts && { refreshCuts }), packing, result }
}

/** The description with its bulk protocol in place of the single one, or undefined if it has none. */
export function inBulk(plan: PhoenixDescription): PhoenixDescription | undefined {
  const { bulk, refreshCuts: _, ...description } = plan
  return bulk && { ...description, ...bulk }
}

export function isRegression({ labels }: Pick<PhoenixDescription, 'labels'>): boolean {
  return labels.length === 0
}

/** Whether the server compares the logits under encryption, so that the client sees none of them. */
export function hidesScores({
  certificate,
  revealsClass,
}: Pick<PhoenixDescription, 'certificate' | 'revealsClass'>): boolean {
  return Boolean(certificate ?? revealsClass)
}

export function featureCount(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1)
}

/** Reads a list that holds one value for all features, or one for each. */
export function forFeature(values: readonly number[], feature: number): number {
  return values.length === 1 ? values[0] : values[feature]
}
