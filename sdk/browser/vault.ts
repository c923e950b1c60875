import { type IDBPDatabase, openDB } from 'idb'
import { messageOf, VeilError } from '../../common/errors.js'
import type { OwnVault } from '../vault.js'

const DEFAULT_DATABASE = 'veil-keys'
const FORMAT_VERSION = 1
const STORE = 'phoenix'

const isNamed = (error: unknown, name: string) => (error as DOMException | undefined)?.name === name

/** Adds an entry. Gives false if the name is taken. */
async function store(database: IDBPDatabase, name: string, bytes: Uint8Array): Promise<boolean> {
  try {
    // Storing a view would store the whole of its buffer.
    await database.add(STORE, bytes.length === bytes.buffer.byteLength ? bytes : bytes.slice(), name)
    return true
  } catch (error) {
    if (isNamed(error, 'ConstraintError')) return false
    throw error
  }
}

/**
 * A vault that all tabs of an origin share. Entries that exceed the storage quota stay in memory until the client
 * closes. If the server has lost those keys too, a later client makes them again.
 */
class IndexedDbVault implements OwnVault {
  private database?: Promise<IDBPDatabase>
  private readonly overflow = new Map<string, Uint8Array>()

  constructor(private readonly name: string) {}

  async get(name: string): Promise<Uint8Array | undefined> {
    return this.overflow.get(name)?.slice() ?? this.use((database) => database.get(STORE, name))
  }

  async add(name: string, bytes: Uint8Array): Promise<boolean> {
    if (this.overflow.has(name)) return false
    // Once a secret is only in memory, later entries stay there too, so that another tab finds no record of a secret
    // that it cannot read.
    const mayStore = ![...this.overflow.keys()].some((held) => held.endsWith('.secret'))
    const isStored = mayStore ? await this.use((database) => store(database, name, bytes)) : undefined
    if (isStored !== undefined) return isStored
    if ((await this.use((database) => database.getKey(STORE, name))) || this.overflow.has(name)) return false
    this.overflow.set(name, bytes.slice())
    return true
  }

  async delete(name: string): Promise<void> {
    this.overflow.get(name)?.fill(0)
    if (!this.overflow.delete(name)) await this.use((database) => database.delete(STORE, name))
  }

  async list(): Promise<string[]> {
    const stored = (await this.use((database) => database.getAllKeys(STORE))) ?? []
    return [...new Set([...stored.map(String), ...this.overflow.keys()])]
  }

  async close(): Promise<void> {
    for (const bytes of this.overflow.values()) bytes.fill(0)
    this.overflow.clear()
    await this.disconnect()
  }

  /** Runs an operation on the database. Gives undefined if the quota has no room for it, or for the database itself. */
  private async use<Result>(
    operation: (database: IDBPDatabase) => Promise<Result>,
  ): Promise<Result | undefined> {
    try {
      this.database ??= openDB(this.name, FORMAT_VERSION, {
        upgrade: (database) => database.createObjectStore(STORE),
        // Another connection wants to delete the database.
        blocking: () => this.disconnect(),
        terminated: () => this.disconnect(),
      })
      return await operation(await this.database)
    } catch (cause) {
      // Firefox refuses a connection's next write after one that passed the quota.
      await this.disconnect()
      if (isNamed(cause, 'QuotaExceededError')) return undefined
      const advice = 'Let this site store data, or give a `vault`.'
      throw new VeilError('INTERNAL', `Keys cannot be kept in IndexedDB: ${messageOf(cause)} ${advice}`, {
        cause,
      })
    }
  }

  private async disconnect(): Promise<void> {
    const { database } = this
    this.database = undefined
    await database?.then((open) => open.close()).catch(() => {})
  }
}

export function defaultVault(keyDir = DEFAULT_DATABASE): OwnVault {
  return new IndexedDbVault(keyDir)
}
