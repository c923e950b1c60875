// The machine's own Chromium and Firefox, headless, each with a profile on disk as a user has.

import { execFileSync } from 'node:child_process'
import { type BrowserContext, chromium, firefox } from 'playwright-core'

export const BROWSERS = ['Chromium', 'Firefox'] as const
export type BrowserName = (typeof BROWSERS)[number]

const QUIET_FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
]
/** Sends everything but loopback to a proxy that does not exist, so that Firefox makes no outside requests. */
const QUIET_PREFERENCES = {
  'network.proxy.type': 1,
  'network.proxy.socks': '127.0.0.1',
  'network.proxy.socks_port': 1,
}

function find(variable: string, ...names: string[]): string {
  const script = 'for name; do command -v "$name" && exit; done; true'
  const given = process.env[variable]
  const path = execFileSync('sh', ['-c', script, 'sh', ...(given ? [given] : names)], {
    encoding: 'utf8',
  }).trim()
  if (!path) throw new Error(`Install ${names[0]}, or set ${variable} to its path.`)
  return path
}

export const chromiumOptions = () => ({ executablePath: find('CHROMIUM', 'chromium'), args: QUIET_FLAGS })

/**
 * Starts a browser. `preferences` apply to Firefox, which is driven over WebDriver BiDi and so needs no build of
 * Playwright's own.
 */
export function launch(name: BrowserName, profile: string, preferences = {}): Promise<BrowserContext> {
  return name === 'Chromium'
    ? chromium.launchPersistentContext(profile, chromiumOptions())
    : firefox.launchPersistentContext(profile, {
        channel: 'moz-firefox',
        executablePath: find('FIREFOX', 'firefox-esr', 'firefox'),
        firefoxUserPrefs: { ...QUIET_PREFERENCES, ...preferences },
      })
}
