/**
 * Where a client keeps its keys: named entries of at most 8 MiB that are never changed. Some are secret, so a vault
 * must be private. The SDK checks what it reads, and makes new keys when an entry is damaged or gone.
 */
export interface KeyVault {
  /** The SDK wipes a secret after use, so return a copy. */
  get(name: string): Promise<Uint8Array | undefined>
  /** Stores a copy of all the bytes or nothing. Returns false, and changes nothing, if the name is taken. */
  add(name: string, bytes: Uint8Array): Promise<boolean>
  /** Deleting what is not there succeeds. */
  delete(name: string): Promise<void>
  list(): Promise<string[]>
}

/** The vault that a client opens when it is given none, and closes when it is closed itself. */
export interface OwnVault extends KeyVault {
  close?(): Promise<void>
}

/** @internal For keys that are never stored. */
export class MemoryVault implements KeyVault {
  private readonly entries = new Map<string, Uint8Array>()

  async get(name: string): Promise<Uint8Array | undefined> {
    return this.entries.get(name)?.slice()
  }

  async add(name: string, bytes: Uint8Array): Promise<boolean> {
    if (this.entries.has(name)) return false
    this.entries.set(name, new Uint8Array(bytes))
    return true
  }

  async delete(name: string): Promise<void> {
    this.entries.get(name)?.fill(0)
    this.entries.delete(name)
  }

  async list(): Promise<string[]> {
    return [...this.entries.keys()]
  }
}
