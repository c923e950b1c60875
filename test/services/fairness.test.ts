// The rules by which callers share places, memory and time, without a server around them.

import { setImmediate as nextTurn } from 'node:timers/promises'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { FairCapacity } from '../../services/limits/fair-capacity.js'
import { FairQueue } from '../../services/limits/fair-queue.js'
import { TimeSlicer } from '../../services/phoenix/worker/time-slicer.js'

const never = () => new AbortController().signal
const arrivals = fc.array(fc.constantFrom('a', 'b', 'c'), { minLength: 1, maxLength: 24, size: 'max' })
const countOf = (callers, caller) => callers.filter((other) => other === caller).length

describe('places', () => {
  function placesFor(most) {
    const measure = (claims) => claims.reduce((sum, { size }) => sum + size, 0)
    const places = new FairCapacity([{ most, measure, covers: () => true, refusal: () => new Error('full') }])
    const refused = []
    const hold = (caller, size = 1) =>
      places.hold({ caller, size }, never(), () => new Promise(() => {})).catch(() => refused.push(caller))
    return { hold, refused, holders: () => places.claims.map(({ caller }) => caller) }
  }

  test('stay bounded, and no caller is refused while another holds two more', async () => {
    await fc.assert(
      fc.asyncProperty(arrivals, fc.integer({ min: 1, max: 8 }), async (callers, most) => {
        const { hold, refused, holders } = placesFor(most)
        for (const caller of callers) hold(caller)
        await nextTurn()
        expect(holders()).toHaveLength(Math.min(most, callers.length))
        for (const loser of refused) {
          for (const caller of holders()) {
            expect(countOf(holders(), caller)).toBeLessThanOrEqual(countOf(holders(), loser) + 1)
          }
        }
      }),
    )
  })

  test('are taken from nobody for a newcomer that would still not fit', async () => {
    const { hold, refused, holders } = placesFor(4)
    for (const caller of 'aaab') hold(caller)
    await hold('c', 3)
    expect([holders().join(''), refused]).toEqual(['aaab', ['c']])
    hold('c', 2)
    expect(holders().join('')).toBe('abc')
  })
})

describe('the line for memory', () => {
  test('keeps to its budget, and runs a larger task alone', async () => {
    const demands = fc.array(
      fc.record({ caller: fc.constantFrom('a', 'b'), bytes: fc.nat(14), turns: fc.nat(3) }),
    )
    await fc.assert(
      fc.asyncProperty(demands, async (tasks) => {
        const queue = new FairQueue(10)
        const running = new Set()
        const run = async (task) => {
          running.add(task)
          const bytes = [...running].reduce((sum, other) => sum + other.bytes, 0)
          expect(bytes <= 10 || running.size === 1).toBe(true)
          for (let turn = 0; turn < task.turns; turn++) await nextTurn()
          running.delete(task)
        }
        await Promise.all(tasks.map((task) => queue.inTurn(task, never(), () => run(task))))
      }),
    )
  })

  test('takes callers in turn', async () => {
    await fc.assert(
      fc.asyncProperty(arrivals, async (callers) => {
        const queue = new FairQueue(0)
        const served = []
        const serve = (caller) => nextTurn().then(() => served.push(caller))
        await Promise.all(
          callers.map((caller) => queue.inTurn({ caller, bytes: 1 }, never(), () => serve(caller))),
        )
        for (const [turn, caller] of served.entries()) {
          const before = served.slice(0, turn)
          for (const waiting of served.slice(turn)) {
            expect(countOf(before, caller)).toBeLessThanOrEqual(countOf(before, waiting))
          }
        }
      }),
    )
  })

  test('lets small tasks pass a large one only as far as they leave it room', async () => {
    const queue = new FairQueue(10)
    const finish = {}
    const add = (caller, bytes, signal = never()) =>
      queue.inTurn({ caller, bytes }, signal, () => new Promise((resolve) => (finish[caller] = resolve)))
    const leaving = new AbortController()
    const first = add('first', 5)
    const left = add('leaving', 10, leaving.signal)
    add('large', 8)
    add('small', 2)
    add('late', 2)
    expect(Object.keys(finish)).toEqual(['first'])
    leaving.abort()
    await expect(left).rejects.toMatchObject({ code: 'CANCELLED' })
    expect(Object.keys(finish)).toEqual(['first', 'small'])
    finish.first()
    await first
    expect(Object.keys(finish)).toEqual(['first', 'small', 'large'])
  })
})

describe("a worker's time", () => {
  /** Runs jobs on a clock that only their steps move, and gives the time at which each ends. */
  function endings(...jobs) {
    let now = 0
    const slicer = new TimeSlicer(() => now)
    return Promise.all(
      jobs.map(async ({ steps, stepMs, ...job }, id) => {
        for (let step = 0; step < steps; step++) {
          await slicer.turn({ id, ...job })
          now += stepMs
        }
        return now
      }),
    )
  }
  const long = { caller: 'a', plan: 'long', steps: 50, stepMs: 20 }
  const short = { plan: 'short', steps: 100, stepMs: 1 }

  test('is shared equally by callers, however many jobs they have and however long their steps', async () => {
    const [, , , ended] = await endings(long, long, { ...long, plan: 'other' }, { ...short, caller: 'b' })
    expect(ended).toBeLessThanOrEqual(2 * 100 + long.stepMs)
  })

  test("is shared by one caller's plans, and its jobs on one plan end in order", async () => {
    const [first, second, ended] = await endings(long, long, { ...short, caller: 'a' })
    expect(ended).toBeLessThanOrEqual(2 * 100 + long.stepMs)
    expect([first, second]).toEqual([1100, 2100])
  })
})
