// A peer in a process of its own. Each line of JSON that it reads, `{ command, … }`, gets one line back.

import { type ChildProcessByStdio, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { createInterface } from 'node:readline'
import type { Readable, Writable } from 'node:stream'
import { packagePath } from '../../common/paths.js'

export type CommandLine = readonly [program: string, ...args: string[]]

/** As Veil's add-on does for itself: memory is on huge pages, and what is freed is kept for the next operation. */
export const GLIBC_TUNABLES = ['hugetlb=1', 'mmap_threshold=0x2000000', 'trim_threshold=0x100000000']
  .map((setting) => `glibc.malloc.${setting}`)
  .join(':')

export function compiled(name: string): CommandLine {
  return [packagePath('build', 'peers', name)]
}

/** Each has an environment of its own, since their dependencies clash. */
export function python(name: string): CommandLine {
  return [
    packagePath('build', 'peers', name, 'bin', 'python'),
    packagePath('bench', 'peers', 'python', `${name}_peer.py`),
  ]
}

export class Driver {
  private readonly child: ChildProcessByStdio<Writable, Readable, null>
  private readonly replies: AsyncIterator<string>
  private readonly ended: Promise<unknown>

  constructor([program, ...args]: CommandLine, variables: NodeJS.ProcessEnv = {}) {
    if (!existsSync(program)) throw new Error(`${program} is missing. Run bench/peers/setup.sh first.`)
    this.child = spawn(program, args, {
      stdio: ['pipe', 'pipe', 'inherit'],
      env: { ...process.env, ...variables },
    })
    // A driver that dies is reported by its missing reply.
    this.child.stdin.on('error', () => {})
    this.replies = createInterface(this.child.stdout)[Symbol.asyncIterator]()
    this.ended = once(this.child, 'exit')
  }

  get pid(): number {
    return this.child.pid as number
  }

  async ask<Reply>(command: string, fields: object = {}): Promise<Reply> {
    this.child.stdin.write(`${JSON.stringify({ command, ...fields })}\n`)
    const { done, value } = await this.replies.next()
    if (done) throw new Error(`${this.child.spawnargs.at(-1)} stopped without an answer to "${command}".`)
    return JSON.parse(value)
  }

  /** Ends the peer, and waits until its memory is free for the next one. */
  async close(): Promise<void> {
    this.child.stdin.end()
    await this.ended
  }
}
