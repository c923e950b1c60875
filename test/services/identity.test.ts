// Who a caller is, and that its keys are its own.

import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { createServer as createHttpsServer } from 'node:https'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { service as Health } from 'grpc-health-check'
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose'
import { pino } from 'pino'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { serveCommand } from '../../cli/commands/serve.js'
import { CspsInference, KeyExchange, Models, PhoenixInference } from '../../common/grpc/contract.js'
import { isLoopback } from '../../common/hosts.js'
import { forwardedName } from '../../services/identity/certificates.js'
import { openIdentity } from '../../services/identity/identify.js'
import { mayRedirect } from '../../services/identity/jwks.js'
import { openJwtVerifier } from '../../services/identity/jwt.js'
import { parseTokens } from '../../services/identity/tokens-file.js'
import { Reloader } from '../../services/operations/reloader.js'
import { checkSettings } from '../../services/settings.js'
import { newAuthority } from '../support/certificates.js'
import { doublingModel, saveCspsModels } from '../support/csps.js'
import { scoresModel } from '../support/models.js'
import { atEnd, eventually, isOverWeb, modelsFolder, newFolder, startServer } from '../support/server.js'
import { keysFor, outcome, wireClient } from '../support/wire.js'

const model = await scoresModel()
const fast = doublingModel('fast')
const models = saveCspsModels(await modelsFolder(model), fast)
const folder = newFolder()
const silent = pino({ level: 'silent' })
const FORWARDED = 'x-forwarded-client-cert'

function file(name, content) {
  writeFileSync(join(folder, name), content)
  return join(folder, name)
}

const describeModel = (client) => outcome(client.ask(Models.DescribeModel, { name: 'scores' }))

let requests = 0
/** The name under which the server logs a client's call. */
async function nameOf(server, client) {
  const id = `who-${requests++}`
  await client.collect(Models.ListModels, [{}], { headers: { 'x-request-id': id } })
  return (await eventually(() => server.log.find(({ requestId }) => requestId === id))).caller
}

async function reload(server, isAwaited) {
  const seen = server.log.length
  process.kill(server.pid, 'SIGHUP')
  return eventually(() => server.log.slice(seen).find(({ msg }) => msg === isAwaited))
}

describe('bearer tokens', async () => {
  const ISSUER = 'https://issuer.example'
  const { publicKey, privateKey } = await generateKeyPair('ES256')
  const jwks = JSON.stringify({ keys: [{ ...(await exportJWK(publicKey)), kid: 'one' }] })
  const now = Math.floor(Date.now() / 1000)
  const claims = { iss: ISSUER, aud: 'veil', sub: 'first', exp: now + 3600 }
  const sign = (changes = {}, key = privateKey, alg = 'ES256') =>
    new SignJWT({ ...claims, ...changes }).setProtectedHeader({ alg, kid: 'one' }).sign(key)

  const tokens = 'first secret-of-first\nsecond secret-of-second\n'
  const server = await startServer(models, {
    env: {
      VEIL_TOKENS_FILE: file('tokens', `${tokens}leaver secret-of-leaver\n`),
      VEIL_JWKS: file('jwks.json', jwks),
      VEIL_JWT_ISSUER: ISSUER,
      VEIL_JWT_AUDIENCE: 'veil',
      VEIL_TRUST_MESH_IDENTITY: 'true',
    },
  })
  const bearing = (token, metadata?) => wireClient(server.address, { token, metadata })
  const owner = bearing('secret-of-first')

  test('name their callers apart by source, and names stay text in the log', async () => {
    expect(await nameOf(server, owner)).toBe('token:first')
    expect(await nameOf(server, bearing(await sign()))).toBe(`jwt:${ISSUER}#first`)
    const sub = '../x"}\n{"msg":"listening'
    expect(await nameOf(server, bearing(await sign({ sub })))).toBe(`jwt:${ISSUER}#${sub}`)
  })

  test('are needed on every RPC, whatever a mesh says, and not for health', async () => {
    const client = bearing(undefined, { [FORWARDED]: 'URI=spiffe://mesh/gateway' })
    const methods = [Models, KeyExchange, PhoenixInference, CspsInference].flatMap(Object.values)
    expect(methods).toHaveLength(8)
    const reflection = {
      ...Models.ListModels,
      path: '/grpc.reflection.v1.ServerReflection/ServerReflectionInfo',
    }
    for (const method of isOverWeb ? methods : [...methods, reflection]) {
      await expect(client.collect(method, [{}]), method.path).rejects.toMatchObject({
        code: 'UNAUTHENTICATED',
      })
    }
    expect(await wireClient(server.grpcAddress).ask(Health.Check, { service: 'readiness' })).toEqual({
      status: 'SERVING',
    })
  })

  test.each([
    ['unknown', () => 'secret-of-nobody', /not known/],
    ['expired', () => sign({ exp: now - 60 }), /expired/],
    ['everlasting', () => sign({ exp: undefined }), /exp/],
    ['not yet valid', () => sign({ nbf: now + 600 }), /nbf/],
    ['unsigned', () => new UnsecuredJWT(claims).encode(), /not signed/],
    ['signed by another', async () => sign({}, (await generateKeyPair('ES256')).privateKey), /not signed/],
    ['keyed with the public JWKS', () => sign({}, Buffer.from(jwks), 'HS256'), /not signed/],
    ['for another audience', () => sign({ aud: 'other' }), /aud/],
    ['from another issuer', () => sign({ iss: 'https://other.example' }), /iss/],
    ['without a subject', () => sign({ sub: '' }), /sub/],
    ['with a subject that is not text', () => sign({ sub: '\ud800' }), /sub/],
  ])('are refused when %s', async (_, make, message) => {
    expect(await describeModel(bearing(await make()))).toMatchObject({
      code: 'UNAUTHENTICATED',
      message: expect.stringMatching(message),
    })
  })

  test.each([
    ['another caller', () => 'secret-of-second'],
    ['the same name from another source', () => sign()],
  ])("%s cannot see, use, change or delete a caller's keys", async (_, token) => {
    const other = bearing(await token())
    const whole = await owner.upload(keysFor(model))
    const partial = keysFor(model)
    for (const index of partial.parts.keys()) await owner.sendPart(partial, index)
    await owner.predict(whole)

    const probe = async (set) => [
      await other.ask(KeyExchange.GetKeySetStatus, set),
      String(await outcome(other.ask(KeyExchange.CommitKeySet, set))),
      String(await outcome(other.predict(set))).replace(set.keySetId, 'ID'),
      await other.ask(KeyExchange.DeleteKeySet, set),
    ]
    const ofNothing = await probe(keysFor(model))
    expect(ofNothing).toMatchObject([
      { state: 'KEY_SET_STATE_ABSENT' },
      expect.stringMatching(/lacks part/),
      expect.stringMatching(/does not have/),
      {},
    ])
    expect(await probe(whole)).toEqual(ofNothing)
    expect(await probe(partial)).toEqual(ofNothing)
    await other.sendPart({ ...partial, parts: whole.parts }, 0)

    await owner.ask(KeyExchange.CommitKeySet, partial)
    expect((await owner.ask(KeyExchange.GetKeySetStatus, whole)).state).toBe('KEY_SET_STATE_READY')
  })

  test('can be withdrawn without a restart, from an open stream too, and a broken file changes nothing', async () => {
    const leaver = bearing('secret-of-leaver')
    const withdrawn = new AbortController()
    async function* messages() {
      yield { model: fast.ref }
      await once(withdrawn.signal, 'abort')
      await sleep(1100)
      yield { model: fast.ref }
    }
    const stream = outcome(leaver.collect(CspsInference.Infer, messages()))

    file('tokens', 'secret-without-a-caller\n')
    expect((await reload(server, 'reload failed')).reason).toMatch(/Line 1/)
    expect((await describeModel(leaver)).code).toBe('OK')
    file('tokens', tokens)
    await reload(server, 'reloaded')
    withdrawn.abort()
    expect((await describeModel(leaver)).code).toBe('UNAUTHENTICATED')
    expect((await stream).code).toBe('UNAUTHENTICATED')
  })

  test('never reach the log, and nor does a payload', async () => {
    await server.stop()
    // Every JWT starts with eyJ.
    expect(JSON.stringify(server.log)).not.toMatch(/secret-|eyJ/)
    for (const line of server.log) expect(JSON.stringify(line).length).toBeLessThan(600)
  })

  test("are checked against a JWKS URL, whose outage is the server's fault and passes", async () => {
    const statuses = [503, 200]
    const issuer = createServer((_, response) => response.writeHead(statuses.shift()).end(jwks))
    await once(issuer.listen(0, '127.0.0.1'), 'listening')
    atEnd(() => issuer.close())
    const url = `http://127.0.0.1:${issuer.address().port}/jwks`
    const subjectOf = await openJwtVerifier(url, ISSUER, 'veil', new Reloader(silent), silent)
    await expect(subjectOf(await sign())).rejects.toMatchObject({ code: 'UNAVAILABLE' })
    expect(await subjectOf(await sign())).toEqual({ name: 'first' })
    const stranger = await generateKeyPair('ES384')
    await expect(subjectOf(await sign({}, stranger.privateKey, 'ES384'))).rejects.toMatchObject({
      code: 'UNAUTHENTICATED',
    })
  })

  /** Serves the `routes` that are set at the time: a path's keys, or where it redirects. */
  async function startIssuer(routes, create = createServer) {
    const issuer = create(({ url }, response) => {
      const route = routes[url]
      if (typeof route === 'string') response.writeHead(302, { location: route }).end()
      else response.writeHead(route ? 200 : 404).end(JSON.stringify({ keys: route }))
    })
    await once(issuer.listen(0, '127.0.0.1'), 'listening')
    atEnd(() => issuer.close())
    return `127.0.0.1:${issuer.address().port}`
  }

  async function namelessKey() {
    const pair = await generateKeyPair('ES256')
    const signed = (changes = {}) =>
      new SignJWT({ ...claims, ...changes }).setProtectedHeader({ alg: 'ES256' }).sign(pair.privateKey)
    return { jwk: await exportJWK(pair.publicKey), signed }
  }

  test('that name no key are tried against each, and against those that the issuer has added since', async () => {
    const [first, second, added] = await Promise.all([namelessKey(), namelessKey(), namelessKey()])
    const routes = { '/jwks': [first.jwk, second.jwk] }
    const url = `http://${await startIssuer(routes)}/jwks`
    const subjectOf = await openJwtVerifier(url, ISSUER, 'veil', new Reloader(silent), silent)
    for (const key of [first, second]) expect(await subjectOf(await key.signed())).toEqual({ name: 'first' })
    await expect(subjectOf(await second.signed({ exp: now - 60 }))).rejects.toThrow(/expired/)

    routes['/jwks'].push(added.jwk)
    await expect(subjectOf(await added.signed())).rejects.toThrow(/not signed/)
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 31_000 })
    onTestFinished(() => vi.useRealTimers())
    expect(await subjectOf(await added.signed())).toEqual({ name: 'first' })
  })

  test("follow a JWKS URL's redirects, though not out of TLS, and the log says why one failed", async () => {
    const authority = newAuthority('issuer')
    const { keys } = JSON.parse(jwks)
    const plain = `http://${await startIssuer({ '/jwks': keys })}/jwks`
    const routes = { '/moved': keys }
    const secure = (handler) => createHttpsServer(authority.issue('issuer', 'IP:127.0.0.1'), handler)
    const url = `https://${await startIssuer(routes, secure)}/jwks`
    const redirected = await startServer(models, {
      flags: ['--jwks', url, '--jwt-issuer', ISSUER, '--jwt-audience', 'veil'],
      env: { NODE_EXTRA_CA_CERTS: file('issuer.pem', authority.ca) },
    })
    const client = wireClient(redirected.address, { token: await sign() })
    for (const [target, reason] of [
      [plain, /redirects to http:.*no TLS/],
      ['/jwks', /redirects more than 5 times/],
      ['/absent?key=hidden', /\/absent answers with status 404/],
    ]) {
      routes['/jwks'] = target
      expect((await describeModel(client)).code).toBe('UNAVAILABLE')
      await vi.waitFor(() => expect(JSON.stringify(redirected.log)).toMatch(reason), { timeout: 20_000 })
    }
    routes['/jwks'] = '/moved'
    expect((await describeModel(client)).code).toBe('OK')
  })

  test('are read from a file however it was saved', () => {
    const untidy = '\ufeff# callers\r\n\r\n  first\tsecret-of-first \r\nsecond   secret-of-second'
    expect(parseTokens(untidy)).toEqual(parseTokens(tokens))
    expect(() => parseTokens('first same\nsecond same')).toThrow(/Line 2 repeats/)
    expect(() => parseTokens('first,secret')).toThrow(/Line 1 is not/)
    expect(() => parseTokens(Buffer.from(tokens, 'utf16le').toString())).toThrow(/UTF-8/)
  })
})

describe('certificates', async () => {
  const [old, next] = [newAuthority('old'), newAuthority('next')]
  const own = old.issue('server', 'DNS:veil.test')
  const workload = old.issue('app', 'URI:spiffe://mesh/app,DNS:app.test')
  const tlsFlags = ['--tls-cert', file('cert.pem', own.cert), '--tls-key', file('key.pem', own.key)]
  const mutual = await startServer(models, {
    flags: [...tlsFlags, '--tls-client-ca', file('ca.pem', old.ca)],
    env: { VEIL_TRUST_MESH_IDENTITY: 'false' },
  })
  const meshed = await startServer(models, { flags: [...tlsFlags, '--trust-mesh-identity'] })
  const secured = ({ address }, tls, metadata?) =>
    wireClient(address, { tls: { ca: old.ca, serverName: 'veil.test', ...tls }, metadata })

  test('name the caller, and a forwarded identity is ignored unless it is trusted', async () => {
    const claim = { [FORWARDED]: 'URI=spiffe://mesh/other' }
    expect(await nameOf(mutual, secured(mutual, workload, claim))).toBe('cert:spiffe://mesh/app')
    const device = old.issue('device', 'DNS:one.test')
    expect(await nameOf(mutual, secured(mutual, device))).toBe('cert:CN=device;DNS=one.test')
    // Over WebSocket only a proxy's handshake can say it.
    if (isOverWeb) expect((await describeModel(secured(meshed, {}, claim))).code).toBe('UNAUTHENTICATED')
    else expect(await nameOf(meshed, secured(meshed, {}, claim))).toBe('mesh:spiffe://mesh/other')
    expect((await describeModel(secured(meshed, {}))).code).toBe('UNAUTHENTICATED')
  })

  test.each([
    ['no TLS', () => wireClient(mutual.address.replace('wss:', 'ws:'))],
    ['no certificate', () => secured(mutual, {})],
    ["another authority's certificate", () => secured(mutual, next.issue('app', 'URI:spiffe://mesh/app'))],
    ['no trust in the server', () => secured(mutual, { ...workload, ca: next.ca })],
  ])('a client with %s does not get in', async (_, make) => {
    expect((await describeModel(make())).code).toBe('UNAVAILABLE')
  })

  test('rotate without a restart, and half a rotation leaves the old ones in service', async () => {
    const connected = secured(mutual, workload)
    await describeModel(connected)
    const renewed = next.issue('server', 'DNS:veil.test')
    file('cert.pem', renewed.cert)
    expect((await reload(mutual, 'reload failed')).reason).toMatch(/key is not/)
    expect((await describeModel(secured(mutual, workload))).code).toBe('OK')

    file('key.pem', renewed.key)
    file('ca.pem', next.ca)
    await reload(mutual, 'reloaded')
    const successor = { ...next.issue('app', 'URI:spiffe://mesh/app'), ca: next.ca }
    expect(await nameOf(mutual, secured(mutual, successor))).toBe('cert:spiffe://mesh/app')
    expect((await describeModel(secured(mutual, { ...workload, ca: next.ca }))).code).toBe('UNAVAILABLE')
    expect((await describeModel(connected)).code).toBe('OK')
  })
})

describe('a forwarded identity', () => {
  const sidecar = 'By=spiffe://mesh/veil;Hash=00ff;Subject="";URI=spiffe://mesh/app'

  test.each([
    [sidecar, 'spiffe://mesh/app'],
    [`URI=spiffe://mesh/other,${sidecar}`, 'spiffe://mesh/app'],
    ['Hash=00;subject="CN=a\\"b,O=c;d";URI=;DNS=a.test', 'CN=a"b,O=c;d;DNS=a.test'],
    ['URI=spiffe://mesh/other,Hash=00ff', ''],
    [`URI=spiffe://mesh/other;Subject="x,${sidecar}`, ''],
    ['', ''],
  ])('%s names "%s"', (header, name) => {
    expect(forwardedName(header)).toBe(name)
  })

  test('is never what came before the nearest proxy', () => {
    const pieces = fc.constantFrom('URI=other', 'Subject=', '"', '\\', ',', ';', '=', ' ', 'x')
    fc.assert(
      fc.property(fc.array(pieces, { maxLength: 16 }), (sent) => {
        expect(['spiffe://mesh/app', '']).toContain(forwardedName(`${sent.join('')},${sidecar}`))
      }),
      { numRuns: 1000 },
    )
  })
})

describe('settings', () => {
  const parsed = (...flags) =>
    serveCommand()
      .action(() => {})
      .parse(['--models', models, ...flags], { from: 'user' })
      .opts()
  const identityFor = (...flags) => openIdentity(parsed(...flags), new Reloader(silent), silent)

  test('beyond loopback need authentication, or the flag that waives it', async () => {
    const local = ['127.0.0.1:1', '127.8.8.8:1', '[::1]:1', 'localhost:1']
    const exposed = ['0.0.0.0:1', '[::]:1', '192.0.2.1:1', '127.0.0.1.example:1', 'localhost.example:1']
    expect([...local, ...exposed].filter(isLoopback)).toEqual(local)
    await expect(identityFor('--listen', '0.0.0.0:1')).rejects.toThrow(/--allow-anonymous/)
    await expect(identityFor('--listen', '0.0.0.0:1', '--allow-anonymous', 'false')).rejects.toThrow(
      /loopback/,
    )
    await expect(identityFor('--web-listen', '0.0.0.0:2')).rejects.toThrow(/0.0.0.0:2 is beyond loopback/)
    expect((await identityFor('--allow-anonymous', '--listen', '0.0.0.0:1')).source).toBe('anonymous')
    expect((await identityFor('--allow-anonymous', '--trust-mesh-identity')).source).toBe('mesh')
  })

  const JWT = ['--jwt-issuer', 'issuer', '--jwt-audience', 'veil', '--jwks']
  const TLS = ['--tls-cert', 'cert.pem', '--tls-key', 'key.pem']
  test.each([
    [['--tokens-file', 'tokens', '--listen', '0.0.0.0:1'], /0.0.0.0:1 is beyond loopback/],
    [['--tokens-file', 'tokens', '--web-listen', '[::]:2', '--allow-anonymous'], /tokens would reach it/],
    [[...JWT, 'jwks.json', '--listen', '0.0.0.0:1'], /tokens would reach it/],
    [[...JWT, 'HTTP://login.test/jwks', ...TLS], /keys of --jwks/],
    [['--s3-endpoint', 'http://s3.test'], /key sets of --s3-endpoint/],
  ])('such as %j need TLS, or a mesh', (flags, message) => {
    expect(() => checkSettings(parsed(...flags))).toThrow(message)
    expect(() => checkSettings(parsed(...flags, '--trust-mesh-tls', 'false'))).toThrow(/--trust-mesh-tls/)
    checkSettings(parsed(...flags, '--trust-mesh-tls'))
  })

  test('with TLS, or on loopback, need no mesh', () => {
    expect(() => {
      checkSettings(parsed(...JWT, 'https://login.test/jwks', ...TLS, '--listen', '0.0.0.0:1'))
      checkSettings(parsed(...JWT, 'http://127.0.0.1:1/jwks', '--s3-endpoint', 'http://localhost:1'))
    }).not.toThrow()
  })

  test.each([
    ['http://127.0.0.1:1', 'http://login.test', false],
    ['http://login.test', 'http://other.test', false],
    ['https://login.test', 'http://127.0.0.1:1', false],
    ['http://login.test/a', 'http://login.test/b', true],
    ['http://127.0.0.1:1', 'http://localhost:2', true],
    ['http://login.test', 'https://other.test', true],
  ])('let a JWKS at %s move to %s: %s', (from, to, isAllowed) => {
    expect(mayRedirect(new URL(from), new URL(to))).toBe(isAllowed)
  })

  test('that are half given are refused', () => {
    expect(() => checkSettings(parsed('--tls-client-ca', 'x'))).toThrow('--tls-client-ca needs --tls-cert.')
    expect(() => checkSettings(parsed('--jwks', 'x', '--jwt-issuer', 'y'))).toThrow(/needs --jwt-audience/)
  })
})
