import { randomUUID } from 'node:crypto'
import { link, mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { messageOf, VeilError } from '../../common/errors.js'
import { isSystemError, unlessMissing } from '../../common/files.js'
import type { KeyVault, OwnVault } from '../vault.js'

const DEFAULT_KEY_DIR = join(homedir(), '.veil', 'keys')

/** A vault in a folder that only its owner can read, which any number of processes may share. */
export class FolderVault implements KeyVault {
  private readonly folder: string

  constructor(keyDir = DEFAULT_KEY_DIR) {
    // A subfolder can be made private even if `keyDir` is not.
    this.folder = join(keyDir, 'phoenix')
  }

  get(name: string): Promise<Uint8Array | undefined> {
    return unlessMissing(readFile(join(this.folder, name))).catch(this.explain)
  }

  async add(name: string, bytes: Uint8Array): Promise<boolean> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 }).catch(this.explain)
    const draft = `${name}.${randomUUID()}.draft`
    try {
      await writeFile(join(this.folder, draft), bytes, { mode: 0o600, flush: true })
      // Unlike a rename, a link fails when another process came first.
      await link(join(this.folder, draft), join(this.folder, name))
      return true
    } catch (error) {
      // ENOENT means that such a process has already deleted this draft.
      if (isSystemError(error, 'EEXIST', 'ENOENT')) return false
      return this.explain(error)
    } finally {
      await this.delete(draft)
    }
  }

  delete(name: string): Promise<void> {
    return rm(join(this.folder, name), { force: true }).catch(this.explain)
  }

  async list(): Promise<string[]> {
    return (await unlessMissing(readdir(this.folder)).catch(this.explain)) ?? []
  }

  /** Throws INTERNAL, since a model takes FAILED_PRECONDITION to mean that the server has lost its keys. */
  private readonly explain = (cause: unknown): never => {
    const advice =
      'Set `keyDir` (--key-dir for the command) to a folder that can be written, or give a `vault`.'
    throw new VeilError('INTERNAL', `Keys cannot be kept in ${this.folder}: ${messageOf(cause)}. ${advice}`, {
      cause,
    })
  }
}

export function defaultVault(keyDir: string | undefined): OwnVault {
  return new FolderVault(keyDir)
}
