import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { Command, Option } from 'commander'
import { addClientFlags, type ClientFlags, connectOptionsOf } from '../client.js'
import { TEXT_MODEL } from '../example-encoder.js'
import { CSPS_MODELS, dataDirOption, PHOENIX_MODEL, spawnExampleServer } from '../example-models.js'
import { integerFrom } from '../flag-values.js'
import { note, print } from '../terminal.js'

/** A browser stores keys by origin, so the playground prefers a fixed port, on which its next run finds them again. */
const USUAL_PORT = 8345
/** Short, so that the page reports an outage promptly. */
const RETRY_SECONDS = 1

interface PlaygroundFlags extends Partial<ClientFlags> {
  port?: number
  dataDir: string
}

export function playgroundCommand(): Command {
  const command = new Command('playground')
    .description('serve a local page that shows what a server sees of your message or your digit')
    .option(
      '--port <port>',
      `the page's port on 127.0.0.1 (default: ${USUAL_PORT}, or else a free one)`,
      integerFrom(0, 65_535),
    )
    .addOption(dataDirOption())
    .action(playground)
  const server = new Option('--server <host:port>', 'a server with the example models (default: start one)')
  addClientFlags(command, server)
  // --key-dir is accepted and has no effect, since the page keeps its keys in the browser.
  command.options.find(({ long }) => long === '--key-dir')?.hideHelp()
  return command
}

async function playground({ port, dataDir, ...flags }: PlaygroundFlags): Promise<void> {
  const ports = port === undefined ? [USUAL_PORT, 0] : [port]
  if (flags.server) return servePage({ ...flags, server: flags.server }, ports, false)
  const server = await spawnExampleServer(dataDir)
  try {
    const { retrySeconds, maxAlpha, minRadius, maxPredictionMb } = flags
    await servePage(
      { server: server.address, retrySeconds, maxAlpha, minRadius, maxPredictionMb },
      ports,
      true,
    )
  } finally {
    await server.stop()
  }
}

async function servePage(flags: ClientFlags, ports: number[], isOwnServer: boolean): Promise<void> {
  const { Connection } = await import('../../sdk/connection.js')
  const { listModels } = await import('../../sdk/models.js')
  const { gatherFiles } = await import('../playground/files.js')
  const { openSite } = await import('../playground/site.js')
  const connection = new Connection(flags.server, await connectOptionsOf(flags))
  try {
    // Reports a wrong address or token in the terminal, before the page opens.
    await listModels(connection)
    const files = await gatherFiles({
      models: {
        text: TEXT_MODEL,
        phoenix: PHOENIX_MODEL,
        phase: CSPS_MODELS.phase,
        unit: isOwnServer ? CSPS_MODELS.unit : undefined,
      },
      keyDir: isOwnServer ? undefined : `veil-keys ${flags.server}`,
      retrySeconds: flags.retrySeconds ?? RETRY_SECONDS,
      maxAlpha: flags.maxAlpha,
      minRadius: flags.minRadius,
      maxPredictionMb: flags.maxPredictionMb,
    })
    // Other users of this machine can reach the port too, and must not call under the caller's credentials.
    const pass = flags.token || flags.tlsCert ? randomUUID() : undefined
    const site = await openSite(files, { server: connection, pass }, ports)
    const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')])
    note(`The server is at ${flags.server}. Open this page, and press Ctrl+C here to stop:`)
    print(site.url)
    await stopped
    await site.close()
  } finally {
    connection.close()
  }
}
