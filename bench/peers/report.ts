// Ratios are taken within each round, where the two sides ran moments apart, and summed up over the rounds.

import { sum } from '../../engine/math/vectors.js'
import { duration, median, spread, table } from '../report.js'
import { keyBytesRead, multiplications } from './limits.js'
import type { Workload } from './workload.js'

/** One heat: seconds in each round, by task and then by contender. */
export type Timings = Map<string, Map<string, number[]>>

export interface Peaks {
  readonly multiplicationsPerSecond: number
  readonly bytesPerSecond: number
}

/** A contender's median over every heat that it ran in. */
export function typicalTime(heats: readonly Timings[], task: string, name: string): number {
  return median(heats.flatMap((heat) => heat.get(task)?.get(name) ?? []))
}

/** One row for each task: the subject's time, then each rival's, and how many times as fast the subject is. */
export function comparison(
  title: string,
  heats: readonly Timings[],
  subject: string,
  rivals: readonly string[],
): string {
  const tasks = [...heats[0].keys()].filter((task) => heats.some((heat) => heat.get(task)?.has(subject)))
  const cell = (task: string, rival: string): string => {
    const ratios = heats.flatMap((heat) => {
      const [own, theirs] = [subject, rival].map((name) => heat.get(task)?.get(name))
      return own && theirs ? theirs.map((seconds, round) => seconds / own[round]) : []
    })
    return ratios.length > 0 ? `${duration(typicalTime(heats, task, rival))}, ${spread(ratios)}` : '–'
  }
  const rows = tasks.map((task) => [
    task,
    duration(typicalTime(heats, task, subject)),
    ...rivals.map((rival) => cell(task, rival)),
  ])
  return table([title, subject, ...rivals], rows)
}

/** One row for each number of threads: how long the prediction's work would take at the peak rates. */
export function machineLimit(
  { programs, parameters }: Workload,
  runs: readonly { readonly name: string; readonly peaks: Peaks; readonly seconds: number }[],
): string {
  const total = (cost: typeof multiplications): number =>
    sum(programs.prediction.operations.map((operation) => cost(operation, parameters.ringDegree)))
  const billions = (count: number): string => (count / 1e9).toFixed(2)
  const rows = runs.map(({ name, peaks, seconds }) => {
    const atPeak = (work: number, rate: number, unit: string): string =>
      `${duration(work / rate)} at ${billions(rate)} ${unit}, ${Math.round((100 * work) / rate / seconds)}%`
    return [
      name,
      duration(seconds),
      atPeak(total(multiplications), peaks.multiplicationsPerSecond, 'G/s'),
      atPeak(total(keyBytesRead), peaks.bytesPerSecond, 'GB/s'),
    ]
  })
  const work = [
    `${billions(total(multiplications))} G modular multiplications`,
    `${billions(total(keyBytesRead))} GB of key`,
  ]
  return table(["The machine's limit", 'prediction', ...work], rows)
}
