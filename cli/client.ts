// The flags and the client that are shared by all commands that call a server.

import { readFile } from 'node:fs/promises'
import { type Command, Option } from 'commander'
import { messageOf, VeilError } from '../common/errors.js'
import type { ConnectOptions, Progress, VeilClient, Watch } from '../sdk/index.js'
import { numberFrom } from './flag-values.js'
import { type ProgressBar, progressBar } from './progress.js'

export interface ClientFlags {
  server: string
  keyDir?: string
  token?: string
  tls?: boolean
  tlsCa?: string
  tlsCert?: string
  tlsKey?: string
  tlsServerName?: string
  retrySeconds?: number
  maxAlpha?: number
  minRadius?: number
  maxPredictionMb?: number
}

export function keyDirOption(): Option {
  return new Option('--key-dir <dir>', 'private folder for your keys (default: ~/.veil/keys)').env(
    'VEIL_KEY_DIR',
  )
}

function serverOption(): Option {
  return new Option('--server <host:port>', 'the Veil server, or its ws:// or wss:// URL')
    .env('VEIL_SERVER')
    .default('127.0.0.1:50051')
}

export function addClientFlags(command: Command, server = serverOption()): Command {
  const options = [
    server,
    keyDirOption(),
    new Option('--token <token>', 'your bearer token; prefer the variable, which `ps` does not show').env(
      'VEIL_TOKEN',
    ),
    new Option('--tls', 'use TLS even to this machine, as is always done beyond it'),
    new Option('--no-tls', 'allow a plain connection beyond this machine, for a mesh that encrypts it'),
    new Option('--tls-ca <file>', "PEM roots for the server's certificate"),
    new Option('--tls-cert <file>', 'PEM client certificate'),
    new Option('--tls-key <file>', 'PEM client key'),
    new Option('--tls-server-name <name>', "the name in the server's certificate"),
    new Option('--retry-seconds <seconds>', 'how long to wait for an unreachable or busy server').argParser(
      numberFrom(0),
    ),
    new Option(
      '--max-alpha <probability>',
      'refuse a model whose certificates are wrong with a higher chance (default: 0.01)',
    ).argParser(numberFrom(0, 1)),
    new Option('--min-radius <radius>', 'refuse a model that certifies a smaller radius').argParser(
      numberFrom(0),
    ),
    new Option(
      '--max-prediction-mb <mb>',
      'refuse a model that would send and receive more for one prediction (default: 1000)',
    ).argParser(numberFrom(0)),
  ]
  for (const option of options) command.addOption(option)
  return command
}

async function readPem(path: string | undefined): Promise<Buffer | undefined> {
  if (!path) return undefined
  return readFile(path).catch((cause) => {
    throw new VeilError('INVALID_ARGUMENT', `${path} cannot be read: ${messageOf(cause)}`, { cause })
  })
}

export async function connectOptionsOf(flags: ClientFlags): Promise<ConnectOptions> {
  const {
    keyDir,
    token,
    retrySeconds,
    maxAlpha,
    minRadius,
    maxPredictionMb,
    tlsServerName: serverName,
  } = flags
  const [ca, cert, key] = await Promise.all([flags.tlsCa, flags.tlsCert, flags.tlsKey].map(readPem))
  const hasSettings = Boolean(ca || cert || key || serverName)
  if (hasSettings && flags.tls === false) {
    throw new VeilError('INVALID_ARGUMENT', '--no-tls cannot go with the other --tls flags.')
  }
  return {
    keyDir,
    token,
    tls: hasSettings ? { ca, cert, key, serverName } : flags.tls,
    retrySeconds,
    maxAlpha,
    minRadius,
    maxPredictionMb,
  }
}

export async function withClient(
  flags: ClientFlags,
  use: (client: VeilClient) => Promise<void>,
  more: ConnectOptions = {},
): Promise<void> {
  const { connect } = await import('veil-inference/sdk')
  const client = await connect(flags.server, { ...(await connectOptionsOf(flags)), ...more })
  try {
    await use(client)
  } finally {
    await client.close()
  }
}

/** Shows an SDK operation's progress as one bar for each stage. */
export async function withProgress<T>(operation: (watch: Watch) => Promise<T>): Promise<T> {
  let shown: { stage: Progress['stage']; bar: ProgressBar } | undefined
  const onProgress = ({ stage, fraction }: Progress): void => {
    if (shown?.stage !== stage) {
      shown?.bar.stop()
      shown = { stage, bar: progressBar(stage) }
    }
    shown.bar.update(fraction, 1)
  }
  try {
    return await operation({ onProgress })
  } finally {
    shown?.bar.stop()
  }
}
