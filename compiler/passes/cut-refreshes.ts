// Makes refreshes smaller on the wire. Slots are real, so two ciphertexts a and b can travel as a + i·b, and one alone
// needs only half of its c₀. Slots that repeat need only their subring's part of c₀. What the client leaves out
// decrypts to noise, which the server cancels with a trace: a sum of rotations, and then of conjugates.
//
// An answer that is to be masked comes with one more prime, which the mask spends before the trace. No key serves that
// prime, and a product with a plaintext needs none.

import { type CkksParameters, slotCount } from '../../common/ckks/parameters.js'
import { freshBytes } from '../../common/ckks/sizes.js'
import { LEAST_PERIOD } from '../../common/models/consistency.js'
import type { RefreshCut } from '../../common/models/description.js'
import { maskedBytes } from '../../common/models/traffic.js'
import { isSameScale } from '../../engine/program/validate.js'
import type { Action, Circuit, Operation } from '../circuits/assembler.js'
import type { RefreshLimits } from './config.js'
import { periodsOf } from './periods.js'

interface Refresh {
  readonly send: Operation
  readonly receive: Operation
  /** Where the circuit itself sends a + i·b, the operation that stands for b. */
  readonly imaginary?: Operation
  readonly period: number
  readonly round: number
}

/** One refresh, or two that travel as a pair. */
type Group = readonly [Refresh] | readonly [Refresh, Refresh]

/** Rewrites each refresh in its cut form. The circuit is interleaved already, and keeps its order. */
export function cutRefreshes(circuit: Circuit, parameters: CkksParameters, limits: RefreshLimits): Circuit {
  const cutOf = (group: Group): RefreshCut => {
    const slots = slotCount(parameters)
    const maskedPeriod = Math.max(LEAST_PERIOD, ...group.map(({ period }) => period))
    const { mostPrimes, leastPeriod } = limits.periodicTrace
    const period = primesOf(group) > mostPrimes ? slots : Math.min(slots, Math.max(maskedPeriod, leastPeriod))
    const halvings = Math.log2((gainOnSending(group) * 2 * slots) / period)
    return { maskedPeriod, period, real: wantedOf(group).length === 1, halvings }
  }
  const bytesOf = (group: Group): number => {
    const shape = { ...cutOf(group), primes: primesOf(group), seedPrimes: 0 }
    return maskedBytes(parameters, shape) + freshBytes(parameters, shape)
  }
  const mayPair = (first: Refresh, second: Refresh): boolean =>
    first.round === second.round &&
    !(first.imaginary || second.imaginary) &&
    maskOf(first) === maskOf(second) &&
    isSameScale(first.send.scale, second.send.scale) &&
    bytesOf([first, second]) < bytesOf([first]) + bytesOf([second])

  const writer = new Writer(circuit, parameters)
  const replacements = new Map<Operation, () => void>()
  const refreshes = refreshesOf(circuit, parameters)
  while (refreshes.length > 0) {
    const isPair = refreshes.length > 1 && mayPair(refreshes[0], refreshes[1])
    const group = refreshes.splice(0, isPair ? 2 : 1) as unknown as Group
    for (const written of [...group.map(({ send }) => send), ...wantedOf(group)])
      replacements.set(written, () => {})
    // A pair goes when its second is ready, and comes back when its first is wanted.
    replacements.set(group[group.length - 1].send, () => writer.send(group))
    replacements.set(group[0].receive, () => writer.receive(group, cutOf(group)))
  }
  for (const operation of circuit.operations) {
    const replace = replacements.get(operation)
    if (replace) replace()
    else writer.operations.push(operation)
  }
  return { ...circuit, operations: writer.operations }
}

/** The one or two values that come back. */
function wantedOf(group: Group): Operation[] {
  return group.flatMap(({ receive, imaginary }) => (imaginary ? [receive, imaginary] : [receive]))
}

function maskOf({ receive }: Refresh): number | undefined {
  return 'mask' in receive ? receive.mask : undefined
}

/** The factor that a group gains on the way out: taking a pair's real parts doubles them. */
function gainOnSending(group: Group): number {
  return group.length
}

function primesOf(group: Group): number {
  return Math.max(...group.map(({ receive }) => receive.primes))
}

/**
 * A circuit's refreshes, in the order in which they are sent. Two of one round are both sent before either is received.
 */
function refreshesOf(circuit: Circuit, parameters: CkksParameters): Refresh[] {
  const periods = periodsOf(circuit, parameters)
  const sent = new Map<number, { send: Operation; round: number }>()
  const refreshes: Refresh[] = []
  const imaginaries = new Map(
    circuit.operations.filter(({ op }) => op === 'imaginaryPart').map((each) => [each.operands[0], each]),
  )
  for (const operation of circuit.operations) {
    if (operation.op === 'send')
      sent.set(operation.id, { send: operation, round: (refreshes.at(-1)?.round ?? 0) + 1 })
    const asked = operation.op === 'receive' && sent.get(operation.operands[0])
    if (asked)
      refreshes.push({
        ...asked,
        receive: operation,
        imaginary: imaginaries.get(operation.id),
        period: periods.get(operation.id) as number,
      })
  }
  return refreshes
}

class Writer {
  readonly operations: Operation[] = []
  private nextId: number

  constructor(
    { operations }: Circuit,
    private readonly parameters: CkksParameters,
  ) {
    this.nextId = operations.reduce((most, { id }) => Math.max(most, id), 0) + 1
  }

  /** Writes a group's `send`, which keeps the id of the first one's. */
  send([{ send }, second]: Group): void {
    this.operations.push(second ? this.sendPair(send, second.send) : send)
  }

  /**
   * Sends two values as one. Each one's imaginary part would land in the other's real part, and the steep part of a
   * sign magnifies imaginary noise to a share of a vote. So only real parts go: (a + i·b) plus the conjugate of (a −
   * i·b) is 2·Re a + 2i·Re b.
   */
  private sendPair(first: Operation, second: Operation): Operation {
    const write = (action: Action, ...operands: number[]): number => this.write(first, action, operands)
    const [a] = first.operands
    const ib = write({ op: 'multiplyI' }, ...second.operands)
    const mirrored = write({ op: 'add' }, a, write({ op: 'multiplyNumber', number: -1 }, ib))
    const doubled = write({ op: 'add' }, write({ op: 'add' }, a, ib), write({ op: 'conjugate' }, mirrored))
    const send = { ...first, scale: 2 * first.scale }
    // A product with the integer 1, which only changes the scale.
    return { ...send, operands: [this.write(send, { op: 'multiplyNumber', number: 1 / 2 }, [doubled])] }
  }

  /** Writes a group's `receive` and the trace after it. Each value keeps the id of its own `receive`. */
  receive(group: Group, cut: RefreshCut): void {
    const [{ send, receive }] = group
    const gain = 2 ** cut.halvings / gainOnSending(group)
    const like = { ...receive, primes: primesOf(group), scale: receive.scale / gain }
    const write = (action: Action, ...operands: number[]): number => this.write(like, action, operands)

    const mask = maskOf(group[0])
    const answer =
      mask === undefined ? write({ op: 'receive', cut }, send.id) : this.maskedAnswer(like, cut, send, mask)
    let sum = answer
    for (let covered = cut.period; covered < slotCount(this.parameters); covered += cut.period)
      sum = write({ op: 'add' }, answer, write({ op: 'rotate', step: cut.period }, sum))
    const conjugate = write({ op: 'conjugate' }, sum)
    const parts = [write({ op: 'add' }, sum, conjugate)]
    // With z = a + i·b, z + z̄ is 2a, and i·(z̄ − z) is 2b.
    if (wantedOf(group).length > 1) {
      const negated = write({ op: 'multiplyNumber', number: -1 }, sum)
      parts.push(write({ op: 'multiplyI' }, write({ op: 'add' }, conjugate, negated)))
    }
    for (const [index, wanted] of wantedOf(group).entries()) {
      const lowered = this.write({ ...like, primes: wanted.primes }, { op: 'drop' }, [parts[index]])
      // A product with the integer 1, which only changes the scale.
      const { id, primes, scale, stage } = wanted
      this.operations.push({
        op: 'multiplyNumber',
        number: 1 / gain,
        operands: [lowered],
        id,
        primes,
        scale,
        stage,
      })
    }
  }

  private maskedAnswer(like: Operation, cut: RefreshCut, send: Operation, constant: number): number {
    const higher = { ...like, primes: like.primes + 1 }
    const answer = this.write(higher, { op: 'receive', cut }, [send.id])
    const scale = like.scale * this.parameters.primes[like.primes]
    const product = this.write({ ...higher, scale }, { op: 'multiplyConstant', constant }, [answer])
    return this.write(like, { op: 'rescale' }, [product])
  }

  private write({ primes, scale, stage }: Operation, action: Action, operands: readonly number[]): number {
    const id = this.nextId++
    this.operations.push({ ...action, operands: [...operands], primes, scale, stage, id })
    return id
  }
}
