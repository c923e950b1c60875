import { Command } from 'commander'
import { messageOf } from '../../common/errors.js'
import { hasCode } from '../../common/grpc/status.js'
import type { KeySetInfo, VeilClient } from '../../sdk/index.js'
import { addClientFlags, type ClientFlags, withClient, withProgress } from '../client.js'
import { FAILURE } from '../exit-status.js'
import { formatBytes, note, print, printTable } from '../terminal.js'

interface KeysFlags extends ClientFlags {
  model?: string
  json?: boolean
}

type Action = (client: VeilClient, keySets: KeySetInfo[], flags: KeysFlags) => Promise<void> | void

function subcommand(name: string, description: string, action: Action): Command {
  const command = new Command(name)
    .description(description)
    .option('--model <name>', 'only the keys made for this model')
  return addClientFlags(command).action((flags: KeysFlags) =>
    withClient(flags, async (client) => {
      const keySets = (await client.listKeys()).filter(({ model }) => !flags.model || model === flags.model)
      if (keySets.length > 0) await action(client, keySets, flags)
      else note(flags.model ? `No keys were made for ${flags.model}.` : 'There are no keys.')
    }),
  )
}

export function keysCommand(): Command {
  return new Command('keys')
    .description('list, replace or delete your encryption keys')
    .addCommand(
      subcommand('list', 'list the key sets in the key folder', list).option(
        '--json',
        'one JSON object each',
      ),
    )
    .addCommand(subcommand('rotate', 'replace key sets with new ones, here and on the server', rotate))
    .addCommand(subcommand('delete', 'delete key sets, here and on the server', remove))
}

const shortId = ({ id }: KeySetInfo) => id.slice(0, 16)

const isForAnother = ({ server }: KeySetInfo, flags: KeysFlags) => server !== null && server !== flags.server

function list(_client: VeilClient, keySets: KeySetInfo[], { json }: KeysFlags): void {
  const rows = keySets.map((keys) => [
    shortId(keys),
    keys.model,
    keys.plan,
    keys.server ?? '',
    keys.createdAt,
    formatBytes(keys.bytes),
  ])
  if (json) for (const keys of keySets) print(JSON.stringify(keys))
  else printTable([['KEY SET', 'MADE FOR', 'PLAN', 'SERVER', 'CREATED', 'SIZE'], ...rows])
}

async function rotate(client: VeilClient, keySets: KeySetInfo[], flags: KeysFlags): Promise<void> {
  for (const keys of keySets) {
    if (isForAnother(keys, flags)) {
      note(
        `${shortId(keys)} is not replaced, since it is for another server. Run again with --server ${keys.server}.`,
      )
      continue
    }
    // Check that the server can take new keys before the old ones are deleted.
    const { model, plan } = keys
    try {
      await client.describe(model, { plan })
    } catch (error) {
      if (!hasCode(error, 'NOT_FOUND')) throw error
      note(
        `${shortId(keys)} is not replaced. ${messageOf(error)} Remove it with veil keys delete --model ${model}.`,
      )
      process.exitCode = FAILURE
      continue
    }
    await client.deleteKeys(keys.id)
    await withProgress((watch) => client.phoenix(model, { ...watch, plan }))
    print(`Replaced ${shortId(keys)}, made for ${keys.model}.`)
  }
}

async function remove(client: VeilClient, keySets: KeySetInfo[], flags: KeysFlags): Promise<void> {
  for (const keys of keySets) {
    if (isForAnother(keys, flags))
      note(`${shortId(keys)} is for ${keys.server}, whose public copy stays until it expires.`)
    await client.deleteKeys(keys.id).catch((error) => {
      if (!hasCode(error, 'UNAVAILABLE')) throw error
      note(`The server cannot be reached, so its public copy of ${shortId(keys)} stays until it expires.`)
    })
    print(`Deleted ${shortId(keys)}, made for ${keys.model}.`)
  }
}
