import { existsSync } from 'node:fs'
import { Command, InvalidArgumentError, Option } from 'commander'
import { MODEL_NAME } from '../../common/models/description.js'
import type { ReadImage } from '../../proxy/inputs.js'
import type { EncoderFile, ModelFile } from '../../proxy/models.js'
import type { ProxySettings } from '../../proxy/server.js'
import { addClientFlags, type ClientFlags, withClient } from '../client.js'
import { hostAndPort, integerFrom, numberFrom } from '../flag-values.js'
import { acceptLeakOption, ensembleOption } from '../head-flags.js'
import { LOG_LEVELS, openLog, untilStopped } from '../listening.js'

/** Triton's ports, which its clients' examples assume. */
const DEFAULT_PORTS = { httpListen: '127.0.0.1:8000', grpcListen: '127.0.0.1:8001' }

interface ProxyFlags extends ClientFlags, ProxySettings {
  readonly encoder?: readonly ModelFile[]
  readonly logLevel: string
}

/** Parses `[MODEL=]FILE`, for a flag that may be repeated. */
function modelFiles(text: string, earlier: ModelFile[] = []): ModelFile[] {
  const [model] = text.split('=')
  const file =
    text.includes('=') && MODEL_NAME.test(model)
      ? { model, path: text.slice(model.length + 1) }
      : { path: text }
  if (!existsSync(file.path)) throw new InvalidArgumentError(`${file.path} does not exist.`)
  return [...earlier, file]
}

export function proxyCommand(): Command {
  const command = new Command('proxy')
    .description(
      'encrypt for programs in any language, which call it by the Open Inference Protocol (KServe v2)',
    )
    .action(proxy)
  const options = [
    new Option(
      '--http-listen <host:port>',
      `REST (default: ${DEFAULT_PORTS.httpListen}, unless only gRPC is named)`,
    ).argParser(hostAndPort),
    new Option(
      '--grpc-listen <host:port>',
      `gRPC (default: ${DEFAULT_PORTS.grpcListen}, unless only REST is named)`,
    ).argParser(hostAndPort),
    new Option('--listen-cert <file>', "the proxy's own PEM certificate chain"),
    new Option('--listen-key <file>', 'its PEM key'),
    new Option('--listen-token <token>', 'the bearer token that callers must send').env('VEIL_LISTEN_TOKEN'),
    new Option('--encoder <[model=]file>', "a model's encoder.veil; repeat it for each").argParser(
      modelFiles,
    ),
    new Option('--head <[model=]file>', "a CSPS model's head; repeat it for each").argParser(modelFiles),
    ensembleOption(),
    acceptLeakOption(),
    new Option('--plan <name>', "light or one-round, for every Phoenix model (default: each model's own)"),
    new Option('--request-mb <mb>', 'the largest request').argParser(numberFrom(0.001, 500)).default(64),
    new Option('--requests <count>', 'the most inference requests in progress')
      .argParser(integerFrom(1))
      .default(64),
    new Option('--log-level <level>', 'the least level that is logged').choices(LOG_LEVELS).default('info'),
  ]
  for (const option of options) command.addOption(option)
  return addClientFlags(command)
}

async function proxy(flags: ProxyFlags): Promise<void> {
  const { startProxy } = await import('../../proxy/server.js')
  const { readImageFile } = await import('../files/file.js')
  const { encoderForSdk, rawReading } = await import('../files/raw.js')
  const readImage: ReadImage = (file, described, raw) => {
    const { input, options } = raw ? rawReading(raw, {}) : { input: described, options: {} }
    return readImageFile(file, input, options)
  }
  const encoders: EncoderFile[] = []
  for (const file of flags.encoder ?? []) encoders.push({ ...file, ...(await encoderForSdk(file.path)) })
  const log = await openLog(flags.logLevel)
  const settings = { ...flags, encoders, ...(!flags.httpListen && !flags.grpcListen && DEFAULT_PORTS) }
  await withClient(flags, async (client) => {
    const running = await startProxy(client, settings, readImage, log)
    await untilStopped(running.addresses, log)
    await running.close()
  })
}
