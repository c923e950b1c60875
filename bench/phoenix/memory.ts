// Resident memory of a process and all that it started, in bytes. Only Linux tells this of another process.

import { readdir, readFile } from 'node:fs/promises'
import { sum } from '../../engine/math/vectors.js'

export interface Memory {
  readonly now: number
  readonly peak: number
}

async function statusesOf(pid: number): Promise<string[]> {
  const pids = (await readdir('/proc')).filter((name) => /^\d+$/.test(name))
  // A process can end while the others are read.
  const all = await Promise.all(pids.map((each) => readFile(`/proc/${each}/status`, 'utf8').catch(() => '')))
  const family = all.filter((status) => field(status, 'Pid') === pid)
  for (const parent of family)
    family.push(...all.filter((child) => field(child, 'PPid') === field(parent, 'Pid')))
  return family
}

/** The process, and all that it started. */
export async function familyOf(pid: number): Promise<number[]> {
  return (await statusesOf(pid)).map((status) => field(status, 'Pid'))
}

export async function memoryOf(pid: number): Promise<Memory> {
  const family = await statusesOf(pid)
  const total = (name: string): number => 1024 * sum(family.map((status) => field(status, name) || 0))
  return { now: total('VmRSS'), peak: total('VmHWM') }
}

function field(status: string, name: string): number {
  return Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(status)?.[1])
}
