import { expect, test } from 'vitest'
import { plansToEncodeAhead } from '../../services/phoenix/encode-ahead.js'
import { planOfDiagonals } from '../support/large-plan.js'

test('a server encodes its large models ahead, unless they do not all fit', () => {
  const plans = [50_000, 100, 30_000].map(planOfDiagonals)
  const chosen = (cacheBytes) => plansToEncodeAhead(plans, cacheBytes).map((plan) => plans.indexOf(plan))
  expect(chosen(400e6)).toEqual([0, 2])
  expect(chosen(300e6)).toEqual([])
})
