import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { packagePath } from '../../common/paths.js'
import { atEnd } from './server.js'

/** Runs the real command. `stop` gives its exit status. */
export async function startPlayground(flags, env = {}) {
  const child = spawn(process.execPath, [packagePath('dist/cli/main.js'), 'playground', ...flags], {
    env: { ...process.env, ...env },
  })
  const exited = once(child, 'exit')
  let log = ''
  child.stderr.on('data', (text) => {
    log += text
  })
  const stop = async () => {
    child.kill('SIGINT')
    return (await exited)[0]
  }
  atEnd(stop)
  const [url] = await Promise.race([once(createInterface(child.stdout), 'line'), exited])
  if (typeof url !== 'string') throw new Error(`The playground did not start: ${log}`)
  return { url: new URL(url), pid: child.pid, stop }
}

/** The cosine between two 28 × 28 pictures, at the shift and half turn that suit them best. */
export function likeness(left, right) {
  let best = 0
  for (const picture of [[...right], [...right].reverse()]) {
    for (let shift = -4 * 29; shift <= 4 * 29; shift++) {
      best = Math.max(
        best,
        picture.reduce((sum, value, at) => sum + value * (left[at + shift] ?? 0), 0),
      )
    }
  }
  return best / Math.hypot(...left) / Math.hypot(...right)
}
