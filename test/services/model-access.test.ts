// Who may use what, through a real server.

import { renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'
import { describe, expect, test } from 'vitest'
import { CspsInference, KeyExchange, Models } from '../../common/grpc/contract.js'
import { saveModel } from '../../compiler/store/save.js'
import { parseModelAccess } from '../../services/identity/model-access.js'
import { parseTokens } from '../../services/identity/tokens-file.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { scoresModel } from '../support/models.js'
import { eventually, modelsFolder, newClient, newFolder, startServer, webFor } from '../support/server.js'
import { keysFor, outcome, wireClient } from '../support/wire.js'

const [open, older, newer] = [
  await scoresModel({ name: 'open' }),
  await scoresModel({ name: 'closed' }),
  await scoresModel({ name: 'closed', gain: 2 }),
]
const doubling = doublingModel('doubling')
const models = saveCspsModels(await modelsFolder(open, older), doubling)
renameSync(join(models, 'closed'), join(models, `closed@${older.description.version}`))
await saveModel(newer, models)

const folder = newFolder()
function file(name, text) {
  writeFileSync(join(folder, name), text)
  return join(folder, name)
}
const { publicKey, privateKey } = await generateKeyPair('ES256')
const jwt = (claims) =>
  new SignJWT({ iss: 'issuer', aud: 'veil', sub: 'app', ...claims })
    .setProtectedHeader({ alg: 'ES256' })
    .setExpirationTime('1h')
    .sign(privateKey)
const tokens = 'app all\napp some models=open\napp none models=\napp frames models=doubling\n'
const server = await startServer(models, {
  flags: [
    ...['--tokens-file', file('tokens', tokens), ...webFor()],
    ...['--jwks', file('jwks', JSON.stringify({ keys: [await exportJWK(publicKey)] }))],
    ...['--jwt-issuer', 'issuer', '--jwt-audience', 'veil'],
  ],
})

async function listedFor(address, options) {
  const listed = await wireClient(address, options).collect(Models.ListModels, [{}])
  return listed.map(({ model }) => model.name).join()
}

test('a token or a scope lists only its models, with all their versions', async () => {
  for (const [token, names] of [
    ['all', 'closed,closed,doubling,open'],
    ['some', 'open'],
    ['none', ''],
    [await jwt({ scope: 'openid' }), 'closed,closed,doubling,open'],
    [await jwt({ scope: 'openid veil:model:closed veil:model:absent' }), 'closed,closed'],
    [await jwt({ scope: 'veil:model:*' }), 'closed,closed,doubling,open'],
    [await jwt({ scp: ['veil:model:open', 'veil:model:doubling'] }), 'doubling,open'],
  ])
    expect(await listedFor(server.address, { token })).toBe(names)
})

test.each([
  ['gRPC', server.grpcAddress],
  ['WebSocket', server.webUrl],
])('over %s, every call treats another model as one that does not exist', async (_, address) => {
  const [owner, limited] = ['all', 'some'].map((token) => wireClient(address, { token }))
  // The same caller's other token uploads the keys, so nothing but the limit stands in the way.
  const keySets = await Promise.all([older, newer].map((model) => owner.upload(keysFor(model))))
  const calls = (client, keySet, csps) => [
    client.ask(Models.DescribeModel, keySet.model),
    client.ask(Models.DescribeModel, { name: keySet.model.name, wanted: { plan: 'light' } }),
    client.sendPart(keySet, 0),
    client.ask(KeyExchange.CommitKeySet, keySet),
    client.predict(keySet),
    client.collect(CspsInference.Infer, [{ model: csps, frames: [{ tensor: Buffer.alloc(84) }] }]),
  ]
  const endings = async (...args) =>
    (await Promise.all(calls(...args).map(outcome))).map(
      ({ code, message }) => `${code} ${message?.replace(/closed|doubling/, 'absent')}`,
    )
  for (const keySet of keySets) {
    const absent = { ...keySet, model: { ...keySet.model, name: 'absent' } }
    const expected = await endings(owner, absent, { ...doubling.ref, name: 'absent' })
    expect(new Set(expected)).toEqual(new Set(['NOT_FOUND No model named absent is served.']))
    expect(await endings(limited, keySet, doubling.ref)).toEqual(expected)
    expect((await outcome(owner.predict(keySet))).code).toBe('OK')
  }
  expect((await outcome(limited.predict(await limited.upload(keysFor(open))))).code).toBe('OK')
})

test('an open CSPS stream loses a model that its token has lost', async () => {
  const client = await newClient(server.address, { token: 'frames' })
  const model = await client.csps('doubling', { head: doubling.head })
  await model.predict(doubling.input(0))
  file('tokens', tokens.replace('models=doubling', 'models=open'))
  process.kill(server.pid, 'SIGHUP')
  await eventually(async () => (await outcome(model.predict(doubling.input(0)))).code === 'NOT_FOUND')
})

describe('--model-access', () => {
  test('gives a mesh identity its models, and one that it does not list none', async () => {
    const access = 'mesh:spiffe://example/a models=open\nmesh:spiffe://example/b models=*\n'
    const mesh = await startServer(models, {
      flags: ['--trust-mesh-identity', '--model-access', file('access', access)],
    })
    const as = (name) =>
      listedFor(mesh.address, { metadata: { 'x-forwarded-client-cert': `URI=spiffe://example/${name}` } })
    expect(await Promise.all(['a', 'b', 'c'].map(as))).toEqual(['open', 'closed,closed,doubling,open', ''])
    file('access', `${access}* models=doubling`)
    process.kill(mesh.pid, 'SIGHUP')
    await expect.poll(() => as('c'), { timeout: 20_000 }).toBe('doubling')
  })

  test('is read however it was saved, or refused with the line at fault', () => {
    const untidy = '\ufeff# who\r\n\r\n cert:CN=An App\tModels=Open, closed \r\n'
    expect(parseModelAccess(untidy)).toEqual(new Map([['cert:CN=An App', new Set(['open', 'closed'])]]))
    expect(() => parseModelAccess('spiffe://example/a models=open')).toThrow(/Line 1 .* mesh:NAME/)
    expect(() => parseModelAccess('mesh:a open')).toThrow(/Line 1 is not/)
    expect(() => parseModelAccess('mesh:a models=open\nmesh:a models=*')).toThrow(/Line 2 repeats/)
    expect(() => parseTokens('app token models=open@0123')).toThrow(/Line 1 .* no versions/)
    expect(() => parseTokens('app token open')).toThrow(/Only models=/)
    expect(() => parseTokens('app token models=open\napp token')).toThrow(/Line 2 repeats/)
  })
})
