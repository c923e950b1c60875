// Opens the budget that the settings ask for. The limiter and the Redis client are loaded only if they are needed.

import { Mutex } from 'async-mutex'
import type { Redis } from 'ioredis'
import type { Logger } from 'pino'
import type { RateLimiterMemory } from 'rate-limiter-flexible'
import { messageOf, VeilError } from '../../common/errors.js'
import type { ServerSettings } from '../settings.js'
import { PERIOD_SECONDS } from './allowance.js'
import {
  type Budget,
  CountedBudget,
  NO_BUDGET,
  type Spend,
  STORE_SILENCE_MS,
  STORE_TIMEOUT_MS,
} from './budget.js'

const RECONNECT_MS = 250

/**
 * `Spend` as a Redis script. The limiter's own script also counts what it refuses, so one bulk call that is too large
 * would use up the budget. The arguments are the inputs, the period in seconds and the budget.
 */
const SPEND_SCRIPT = `
redis.call('set', KEYS[1], 0, 'EX', ARGV[2], 'NX')
local before = tonumber(redis.call('get', KEYS[1]))
if before + tonumber(ARGV[1]) <= tonumber(ARGV[3]) then redis.call('incrby', KEYS[1], ARGV[1]) end
return {before, redis.call('pttl', KEYS[1])}`

export async function openBudget(
  { callerBudget, budgetStore }: Pick<ServerSettings, 'callerBudget' | 'budgetStore'>,
  log: Logger,
): Promise<Budget> {
  if (!callerBudget) return NO_BUDGET
  const { RateLimiterMemory, RateLimiterRedis } = await import('rate-limiter-flexible')
  const { inputs: points, period } = callerBudget
  const terms = { points, duration: PERIOD_SECONDS[period], keyPrefix: `veil:budget:${period}` }
  if (!budgetStore) return new CountedBudget(callerBudget, spendIn(new RateLimiterMemory(terms)), log)
  const storeClient = await connectStore(new URL(budgetStore), log)
  const limiter = new RateLimiterRedis({ ...terms, storeClient, customIncrTtlLuaScript: SPEND_SCRIPT })
  return new CountedBudget(callerBudget, limiter.penalty.bind(limiter), log, () => storeClient.disconnect())
}

function spendIn(limiter: RateLimiterMemory): Spend {
  const turns = new Mutex()
  return (caller, inputs) =>
    turns.runExclusive(async () => {
      const before = await limiter.penalty(caller, 0)
      if (before.consumedPoints + inputs <= limiter.points) await limiter.penalty(caller, inputs)
      return before
    })
}

/** The URL may hold a password, so messages give only its host. */
async function connectStore({ href, host }: URL, log: Logger): Promise<Redis> {
  const { Redis } = await import('ioredis')
  const client = new Redis(href.replace(/^valkey/, 'redis'), {
    lazyConnect: true,
    // A command fails at once without a connection, and is never sent again, which could count it twice.
    enableOfflineQueue: false,
    maxRetriesPerRequest: 0,
    autoResendUnfulfilledCommands: false,
    connectTimeout: STORE_TIMEOUT_MS,
    socketTimeout: STORE_SILENCE_MS,
    retryStrategy: () => RECONNECT_MS,
    // After a failover, the old primary is a replica.
    reconnectOnError: ({ message }) => message.startsWith('READONLY'),
  })
  let reason: string | undefined
  let isUp = false
  client.on('error', (error) => {
    reason = messageOf(error)
  })
  client.on('ready', () => {
    log.info({ host }, 'budget store connected')
    isUp = true
    reason = undefined
  })
  client.on('reconnecting', () => {
    if (isUp) log.error({ host, reason }, 'budget store lost')
    isUp = false
  })
  try {
    await client.connect()
    return client
  } catch (error) {
    client.disconnect()
    throw new VeilError(
      'UNAVAILABLE',
      `The budget store at ${host} cannot be used: ${reason ?? messageOf(error)}`,
    )
  }
}
