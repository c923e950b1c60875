// Budgets, through real servers and a real Redis.

import { pino } from 'pino'
import { describe, expect, test } from 'vitest'
import { CspsInference } from '../../common/grpc/contract.js'
import { BudgetError } from '../../sdk/index.js'
import { parseAllowance } from '../../services/budgets/allowance.js'
import { openBudget } from '../../services/budgets/open.js'
import { checkSettings, DEFAULT_SETTINGS } from '../../services/settings.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { collect } from '../support/files.js'
import { scoresModel, verdictModel } from '../support/models.js'
import { lacksRedis, REDIS_PASSWORD, startRedis } from '../support/redis.js'
import { eventually, modelsFolder, newClient, startServer, tokensFor, webFor } from '../support/server.js'
import { keysFor, outcome, wireClient } from '../support/wire.js'

const [scores, verdict] = [await scoresModel({ bulk: true }), await verdictModel({ plans: ['light'] })]
const doubling = doublingModel('doubling')
const models = saveCspsModels(await modelsFolder(scores, verdict), doubling)
const row = [0.5, 0.25, 0, 1]
const callers = tokensFor('a', 'b', 'c', 'd', 'e', 'f')

const billed = (servers, token) =>
  servers
    .flatMap(({ log }) => log)
    .filter(({ caller }) => caller === `token:${token}`)
    .reduce((sum, { inputs = 0 }) => sum + inputs, 0)
const refusals = ({ log }, token) =>
  log.filter(({ caller, limit }) => caller === `token:${token}` && limit === 'caller-budget').length

/** The answers that a stream gives before its budget ends it. */
async function answersOf(results) {
  let answers = 0
  const reading = async () => {
    for await (const { status } of results) answers += Number(status === 'predicted')
  }
  expect(['OK', 'RESOURCE_EXHAUSTED']).toContain((await outcome(reading())).code)
  return answers
}

test('a budget is a count and a period, and its store needs TLS beyond this machine', () => {
  expect(parseAllowance(' 1000 / Day')).toEqual({ inputs: 1000, period: 'day' })
  for (const text of ['1000', '0/day', '1.5/day', '1,000/day', '-1/day', '5/month', '5/constructor'])
    expect(parseAllowance(text)).toBeUndefined()
  const settings = { ...DEFAULT_SETTINGS, callerBudget: parseAllowance('1/day') }
  const check =
    (budgetStore, more = {}) =>
    () =>
      checkSettings({ ...settings, budgetStore, ...more })
  expect(check('redis://store.example')).toThrow(/rediss:/)
  expect(check('redis://store.example', { trustMeshTls: true })).not.toThrow()
  expect(check('valkeys://:secret@store.example:6380/2')).not.toThrow()
  expect(check('http://:secret@127.0.0.1')).toThrow(/^(?!.*secret).*must be redis:/)
  expect(check('redis://127.0.0.1', { callerBudget: undefined })).toThrow(/needs --caller-budget/)
})

/** Charges that do not fit race with ones that do, on each of the replicas. */
async function expectRefusalsToBeFree(replicas, budgetStore = undefined) {
  const settings = { callerBudget: parseAllowance('100/day'), budgetStore }
  const opening = Array.from({ length: replicas }, () => openBudget(settings, pino({ level: 'silent' })))
  const budgets = await Promise.all(opening)
  const sizes = Array.from({ length: 60 }, (_, at) => (at % 3 === 0 ? 200 : 2))
  const charging = sizes.map((inputs, at) => outcome(budgets[at % replicas].charge('a', inputs)))
  expect((await Promise.all(charging)).map(({ code }) => code === 'OK')).toEqual(
    sizes.map((size) => size === 2),
  )
  const parts = await Promise.all([0, 1, 2, 3].map((at) => budgets[at % replicas].chargeUpTo('a', 7)))
  expect(parts.reduce((sum, { charged }) => sum + charged, 0)).toBe(20)
  for (const budget of budgets) budget.close()
}

describe('in memory', async () => {
  const server = await startServer(models, { flags: [...callers, ...webFor(), '--caller-budget', '5/day'] })

  test.each([
    ['gRPC', 'a', server.grpcAddress],
    ['WebSocket', 'b', server.webUrl],
  ])(
    'over %s it covers both schemes and decoys, and a spent one is not retried',
    async (_, token, address) => {
      const client = await newClient(address, { token })
      const model = await client.phoenix('scores')
      await model.predict(row)
      await expect(model.predict([9, 9, 9, 9])).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' })
      const csps = await client.csps('doubling', { head: doubling.head })
      const results = await collect(csps.predictStream([0, 1, 2, 3, 4].map(doubling.input)))
      expect(results.map(({ label, code }) => label ?? code).join()).toBe(
        'a,b,c,RESOURCE_EXHAUSTED,RESOURCE_EXHAUSTED',
      )
      const error = await outcome(model.predict(row))
      expect(error).toBeInstanceOf(BudgetError)
      expect(error.message).toMatch(/budget of 5 inputs per day is spent/)
      expect(error.resetSeconds).toBeGreaterThan(80_000)
      await expect.poll(() => [billed([server], token), refusals(server, token)]).toEqual([5, 2])
    },
  )

  test('a bulk call is refused whole and free, and one that states no count pays for every row', async () => {
    const wire = wireClient(server.address, { token: 'c' })
    const plan = scores.plans.find(({ bulk }) => bulk).bulk
    const keySet = keysFor(plan)
    keySet.model.bulk = true
    await wire.upload(keySet)
    const stating = (inputs) => outcome(wire.predict({ ...keySet, inputs }))
    const { rows } = plan.description.upload
    expect((await stating(0)).message).toMatch(`The call has ${rows} inputs`)
    expect((await stating(rows + 1)).code).toBe('INVALID_ARGUMENT')
    expect((await stating(3)).code).toBe('OK')
    expect((await stating(3)).message).toMatch('has 2 left')
    expect((await stating(2)).code).toBe('OK')
  })

  test('a refused charge takes nothing from the others', () => expectRefusalsToBeFree(1))

  test('a run whose batch is larger than the budget gets its first inputs answered', async () => {
    const model = await (await newClient(server.address, { token: 'e' })).phoenix('scores')
    const results = model.predictStream(Array(300).fill(row))
    for (let input = 0; input < 5; input++) expect((await results.next()).value.status).toBe('predicted')
    await expect(results.next()).rejects.toMatchObject({ code: 'RESOURCE_EXHAUSTED', inputsLeft: 0 })
    await expect.poll(() => [billed([server], 'e'), refusals(server, 'e')]).toEqual([5, 2])
  })

  test('a frame that fails is free', async () => {
    const frames = [Buffer.alloc(3), Buffer.alloc(84)].map((tensor, id) => ({ id, tensor }))
    await wireClient(server.address, { token: 'd' }).collect(CspsInference.Infer, [
      { model: doubling.ref, frames },
    ])
    const line = await eventually(() => server.log.find(({ caller, ms }) => caller === 'token:d' && ms >= 0))
    expect(line).toMatchObject({
      model: 'doubling',
      version: doubling.ref.version,
      inputs: 1,
      bytesIn: 87,
      bytesOut: 84,
    })
  })
})

describe.skipIf(lacksRedis())('in Redis', () => {
  const replica = (redis, budget) =>
    startServer(models, {
      flags: [...callers, ...webFor(), '--caller-budget', budget],
      env: { VEIL_BUDGET_STORE: redis.url },
    })

  test('a refused charge takes nothing from the others', async () => {
    await expectRefusalsToBeFree(2, (await startRedis()).url)
  })

  test('a budget of 100 on two replicas, with 8 clients at once, answers exactly 100 inputs', async () => {
    const redis = await startRedis()
    const servers = await Promise.all([replica(redis, '100/day'), replica(redis, '100/day')])
    const streams = {
      a: async (client) => {
        const model = await client.phoenix('scores', { concurrency: 2 })
        return () => model.predictStream(Array(30).fill(row), { batchSize: 1 })
      },
      b: async (client) => {
        const model = await client.csps('doubling', { head: doubling.head })
        return () => model.predictStream(Array(30).fill(doubling.input(0)), { window: 7 })
      },
      c: async (client) => {
        const model = await client.phoenix('scores')
        return () => model.predictStream(Array(300).fill(row))
      },
    }
    for (const [token, open] of Object.entries(streams)) {
      const opening = Array.from({ length: 8 }, async (_, index) =>
        open(await newClient(servers[index % 2].address, { token })),
      )
      const answers = await Promise.all((await Promise.all(opening)).map((start) => answersOf(start())))
      expect(answers.reduce((sum, count) => sum + count)).toBe(100)
      await expect.poll(() => billed(servers, token), { timeout: 20_000 }).toBe(100)
    }
    for (const server of servers) expect(billed([server], 'a')).toBeGreaterThan(0)
  })

  test('a prediction whose worker or server is killed is charged once, when its retry is answered', async () => {
    let server = await replica(await startRedis(), '2/day')
    const model = await (await newClient(server.address, { token: 'a' })).phoenix('verdict')
    const faults = [
      () => process.kill(server.workerPid(), 'SIGKILL'),
      async () => {
        server = await server.restart()
      },
    ]
    for (const fault of faults) {
      let [attempts, struck] = [0, undefined]
      const onProgress = ({ stage, round }) => {
        attempts += Number(stage === 'sending')
        if (round === 2) struck ??= Promise.resolve(fault())
      }
      expect((await model.certify([1, 0, 0, 0], { onProgress })).label).toBe('yes')
      await struck
      expect(attempts).toBeGreaterThan(1)
    }
    await expect(model.certify(row)).rejects.toBeInstanceOf(BudgetError)
  })

  test('a store that hangs or is down fails calls at their first attempt, until it is back', async () => {
    const redis = await startRedis()
    const server = await replica(redis, '3/day')
    const client = await newClient(server.address, { token: 'a' })
    const model = await client.phoenix('scores')
    const web = await newClient(server.webUrl, { token: 'a' })
    const csps = await web.csps('doubling', { head: doubling.head })
    const down = {
      code: 'UNAVAILABLE',
      message: expect.stringMatching(/^The server cannot reach its budget store/),
    }
    const logged = (wanted) => server.log.filter(({ msg }) => msg === wanted).length

    await csps.predict(doubling.input(0))
    redis.signal('SIGSTOP')
    // The stream is open, so this frame's charge reaches the store, which counts it once it wakes.
    await expect(csps.predict(doubling.input(0))).rejects.toMatchObject(down)
    redis.signal('SIGCONT')
    for (const _ of [2, 3]) await model.predict(row)
    await expect(model.predict(row)).rejects.toBeInstanceOf(BudgetError)

    await redis.stop()
    await expect(model.predict(row)).rejects.toMatchObject(down)
    await expect.poll(() => server.log.filter(({ code }) => code === 'UNAVAILABLE').length).toBe(2)
    expect(await client.models()).toHaveLength(3)
    await startRedis(redis.port)
    await eventually(() => logged('budget store connected') === 2)
    expect((await model.predict(row)).status).toBe('predicted')
    expect(logged('budget store lost')).toBe(1)
    expect(JSON.stringify(server.log)).not.toContain(REDIS_PASSWORD)
  })
})
