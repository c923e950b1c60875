import { Command, InvalidArgumentError, Option } from 'commander'
import { type Allowance, PERIOD_SECONDS, parseAllowance } from '../../services/budgets/allowance.js'
import { DEFAULT_SETTINGS, type ServerSettings } from '../../services/settings.js'
import { hostAndPort, integerFrom, numberFrom } from '../flag-values.js'
import { LOG_LEVELS, openLog, untilStopped } from '../listening.js'

const DEFAULTS: Record<string, unknown> = { ...DEFAULT_SETTINGS, logLevel: 'info' }

/** A flag with its default and its variable: `--data-dir` is also VEIL_DATA_DIR. */
function setting(flags: string, description: string): Option {
  const option = new Option(flags, description)
  return option
    .env(`VEIL_${option.name().replaceAll('-', '_').toUpperCase()}`)
    .default(DEFAULTS[option.attributeName()])
}

/**
 * A Boolean flag that takes a value, since a plain switch is turned on by its variable whatever that says, even
 * `false`.
 */
function toggle(flag: string, description: string): Option {
  return setting(`${flag} [true|false]`, description)
    .preset('true')
    .argParser((text) => {
      if (/^(true|1)$/i.test(text)) return true
      if (/^(false|0|)$/i.test(text)) return false
      throw new InvalidArgumentError('Give true or false.')
    })
}

function httpUrl(text: string): string {
  if (/^https?:\/\//i.test(text) && URL.canParse(text)) return text
  throw new InvalidArgumentError('Give an http:// or https:// URL.')
}

/** An empty variable means no budget. */
function allowance(text: string): Allowance | undefined {
  const parsed = parseAllowance(text)
  if (parsed || !text) return parsed
  const periods = Object.keys(PERIOD_SECONDS).join(', ')
  throw new InvalidArgumentError(
    `Give a whole number of inputs and a period, as in 1000/day. The periods are ${periods}.`,
  )
}

/** Parses origins into the form that browsers send, since they are compared as text. The flag may be repeated. */
function origins(text: string, earlier: string[] = []): string[] {
  const listed = text
    .split(',')
    .filter(Boolean)
    .map((entry) => {
      const url = URL.canParse(entry) ? new URL(entry) : undefined
      const origin = url?.host && `${url.protocol}//${url.host}`
      if (origin && !origin.includes('*') && [origin, `${origin}/`].includes(url.href)) return origin
      throw new InvalidArgumentError(
        'Give origins such as https://app.example.com, with no path or wildcard.',
      )
    })
  return [...earlier, ...listed]
}

export function serveCommand(): Command {
  const command = new Command('serve').description('serve compiled models over gRPC').action(serve)
  const options = [
    setting('--models <dir>', 'a folder with one subfolder for each model').makeOptionMandatory(),
    setting('--listen <host:port>', 'the address for gRPC; port 0 takes a free one').argParser(hostAndPort),
    setting('--web-listen <host:port>', 'also serve browsers, over WebSocket').argParser(hostAndPort),
    setting('--web-origin <url,…>', 'the pages that may connect there, as https://app.example.com').argParser(
      origins,
    ),
    setting('--data-dir <dir>', "where callers' public keys are kept"),
    setting(
      '--evaluator <name>',
      'what does the arithmetic: auto takes native (C++) if it can be built, and else the far slower reference',
    ).choices(['auto', 'native', 'reference']),
    setting('--workers <count>', 'processes that run Phoenix predictions').argParser(integerFrom(1, 256)),
    setting('--threads <count>', 'threads in each of those processes').argParser(integerFrom(1, 256)),
    setting('--queue <count>', 'the most Phoenix predictions that arrive, wait or run at once').argParser(
      integerFrom(0),
    ),
    setting(
      '--paused <count>',
      'the most predictions at once that pause for their client, as on the light plan',
    ).argParser(integerFrom(1)),
    setting('--paused-mb <mb>', 'memory for those predictions and their keys').argParser(numberFrom(0)),
    setting('--paused-seconds <seconds>', 'how long one of them waits for its client').argParser(
      numberFrom(0.1),
    ),
    setting('--key-cache-mb <mb>', 'memory for loaded keys, in all workers').argParser(numberFrom(0)),
    setting('--weight-cache-mb <mb>', "memory for models' prepared weights, in each worker").argParser(
      numberFrom(0),
    ),
    setting('--key-ttl-hours <hours>', 'how long an unused key set is kept').argParser(numberFrom(0.001)),
    setting('--key-store <url>', 's3://BUCKET/PREFIX, in place of --data-dir; reads the AWS_* variables'),
    setting('--s3-endpoint <url>', "an S3 server other than Amazon's"),
    setting('--key-quota-mb <mb>', "room for one caller's stored keys").argParser(numberFrom(0)),
    setting('--key-store-mb <mb>', "room for all callers' stored keys").argParser(numberFrom(0)),
    setting('--partial-uploads <count>', 'the most unfinished key uploads of one caller').argParser(
      integerFrom(1),
    ),
    setting('--csps-workers <count>', 'threads that run CSPS networks').argParser(integerFrom(1, 256)),
    setting('--drain-seconds <seconds>', 'time for calls to finish at shutdown').argParser(numberFrom(0)),
    setting(
      '--drain-delay-seconds <seconds>',
      'time before that to go on serving while load balancers notice',
    ).argParser(numberFrom(0)),
    setting('--tls-cert <file>', "the server's PEM certificate chain"),
    setting('--tls-key <file>', 'its PEM key'),
    setting('--tls-client-ca <file>', 'demand client certificates from these PEM authorities'),
    setting('--tokens-file <file>', 'bearer tokens, as lines of `caller token [models=A,B]`'),
    setting('--jwks <url-or-file>', 'accept JWTs signed by these keys'),
    setting('--jwt-issuer <iss>', 'the issuer that a JWT must have'),
    setting('--jwt-audience <aud>', 'the audience that a JWT must have'),
    toggle('--trust-mesh-identity', "name callers by a proxy's x-forwarded-client-cert"),
    toggle(
      '--trust-mesh-tls',
      'a mesh or proxy protects tokens, the JWKS and the stores, so they need no TLS',
    ),
    toggle('--allow-anonymous', 'listen beyond loopback with no authentication'),
    setting('--model-access <file>', 'who may use what, as lines of `CALLER models=A,B`'),
    setting(
      '--caller-budget <inputs/period>',
      'the inputs that each caller gets answered, as 1000/day',
    ).argParser(allowance),
    setting('--budget-store <url>', 'a Redis or Valkey in which replicas count budgets, as rediss://HOST'),
    setting('--connections <count>', 'the most open connections on each port').argParser(integerFrom(1)),
    setting('--streams <count>', 'the most calls in progress').argParser(integerFrom(1)),
    setting('--caller-streams <count>', 'the most calls in progress for one caller').argParser(
      integerFrom(1),
    ),
    setting(
      '--upload-streams <count>',
      'the most key uploads at once, of 8 MiB each; one caller may have half',
    ).argParser(integerFrom(1)),
    setting(
      '--caller-rate <count>',
      'the most calls that one caller starts in a second, in bursts of twice that',
    ).argParser(numberFrom(0.001)),
    setting('--idle-seconds <seconds>', 'how long a call waits for its caller to send or read').argParser(
      numberFrom(0.1),
    ),
    setting('--worker-timeout-seconds <seconds>', 'replace a worker that is silent for this long').argParser(
      numberFrom(1),
    ),
    setting(
      '--worker-nice <steps>',
      "lower the workers' priority so that CSPS and health checks go first; use 0 beside other busy programs",
    ).argParser(integerFrom(0, 19)),
    setting(
      '--reload-seconds <seconds>',
      'how often models, certificates and access files are read again; 0 for SIGHUP only',
    ).argParser(numberFrom(0)),
    setting('--metrics-listen <host:port>', 'serve /metrics, /livez and /readyz').argParser(hostAndPort),
    setting('--otlp-endpoint <url>', 'send traces to this OTLP/HTTP collector').argParser(httpUrl),
    setting('--log-level <level>', 'the least level that is logged').choices(LOG_LEVELS),
  ]
  for (const option of options) command.addOption(option)
  return command
}

async function serve({ logLevel, ...settings }: ServerSettings & { logLevel: string }): Promise<void> {
  const { startServer } = await import('../../services/server.js')
  const log = await openLog(logLevel)
  const server = await startServer(settings, log)
  process.on('SIGHUP', () => server.reload())
  await untilStopped({ address: server.address, webAddress: server.webAddress }, log)
  await server.close()
}
