// Follows deploy/Dockerfile without a container engine. Each stage is an empty folder that bubblewrap makes the
// root. This machine's /usr, with conda-forge's Node of the stated version, stands in for the base images.

import { execFile } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { packagePath } from '../../common/paths.js'
import { newFolder } from '../support/server.js'
import { toolPath } from '../support/tools.js'

const run = promisify(execFile)
const SYSTEM_PATHS = [
  '/usr',
  '/bin',
  '/lib',
  '/lib64',
  '/etc/alternatives',
  '/etc/ssl',
  '/etc/hosts',
  '/etc/resolv.conf',
]
const NODE_BIN = '/opt/node/bin'

function linesOf(file) {
  const lines = readFileSync(packagePath('deploy', file), 'utf8').replaceAll('\\\n', ' ').split('\n')
  return lines.filter((line) => line && !line.startsWith('#'))
}

const copy = (from, to, filter?) => cpSync(from, to, { recursive: true, verbatimSymlinks: true, filter })

/** The ignore file leaves out everything, names what to keep, and then leaves out parts of that. */
function buildContext() {
  const context = newFolder()
  const [, ...rules] = linesOf('Dockerfile.dockerignore')
  const isWanted = (path) => !rules.some((rule) => path === packagePath(rule))
  for (const rule of rules.filter((line) => line.startsWith('!'))) {
    copy(packagePath(rule.slice(1)), join(context, rule.slice(1)), isWanted)
  }
  return context
}

/** Gives bubblewrap's arguments for what a base image holds. */
async function baseImage(nodeVersion) {
  const node = packagePath('build', `node-${nodeVersion}`)
  if (!existsSync(join(node, 'bin/node'))) {
    await run('micromamba', ['create', '-yq', '-p', node, '-c', 'conda-forge', `nodejs=${nodeVersion}`])
  }
  return [
    ...SYSTEM_PATHS.flatMap((path) => ['--ro-bind-try', path, path]),
    ...[
      '--perms',
      '0755',
      '--dir',
      '/opt',
      '--ro-bind',
      node,
      '/opt/node',
      '--proc',
      '/proc',
      '--dev',
      '/dev',
    ],
  ]
}

function newStage() {
  const root = join(newFolder(), 'root')
  for (const folder of ['tmp', 'etc']) mkdirSync(join(root, folder), { recursive: true })
  writeFileSync(join(root, 'etc/passwd'), 'root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n')
  writeFileSync(join(root, 'etc/group'), 'root:x:0:\nnode:x:1000:\n')
  return { root, workdir: '/', env: {}, user: '0:0', entrypoint: [], cmd: [] }
}

function copyInto(stage, source, paths) {
  const target = join(stage.root, resolve(stage.workdir, paths.at(-1)))
  for (const path of paths.slice(0, -1)) {
    const from = join(source, path)
    copy(from, paths.at(-1).endsWith('/') && statSync(from).isFile() ? join(target, basename(from)) : target)
  }
}

/** Gives the last stage. An instruction that is not known here is an error. */
export async function buildImage() {
  const context = buildContext()
  const stages = new Map()
  let stage
  let base
  const instructions = {
    async ARG(text) {
      base = await baseImage(/^NODE_VERSION=(\d+)$/.exec(text)[1])
    },
    FROM(_, words) {
      stage = newStage()
      stages.set(words[2], stage)
    },
    WORKDIR(path) {
      stage.workdir = path
      mkdirSync(join(stage.root, path), { recursive: true })
    },
    COPY(_, words) {
      const from = /^--from=(.+)/.exec(words[0])?.[1]
      if (from) copyInto(stage, stages.get(from).root, words.slice(1))
      else copyInto(stage, context, words)
    },
    RUN(script) {
      // The home folder has npm's settings and its cache.
      const mounts = ['--bind', stage.root, '/', ...base, '--bind', homedir(), homedir()]
      const env = {
        ...process.env,
        NODE_ENV: undefined,
        TMPDIR: '/tmp',
        ...stage.env,
        PATH: `${NODE_BIN}:/usr/bin`,
      }
      return run(toolPath('bwrap'), [...mounts, '--chdir', stage.workdir, 'sh', '-c', script], { env })
    },
    ENV: (_, words) => Object.assign(stage.env, Object.fromEntries(words.map((pair) => pair.split('=')))),
    USER: (user) => Object.assign(stage, { user }),
    ENTRYPOINT: (list) => Object.assign(stage, { entrypoint: JSON.parse(list) }),
    CMD: (list) => Object.assign(stage, { cmd: JSON.parse(list) }),
    VOLUME() {},
    EXPOSE() {},
  }
  for (const line of linesOf('Dockerfile')) {
    const [, name, text] = /^(\w+) (.*)$/.exec(line)
    await instructions[name](text, text.trim().split(/\s+/))
  }
  return { ...stage, base }
}

/** The command that runs an image as its user, with no privileges, and with nothing writable but its `volumes`. */
export function containerCommand(image, volumes) {
  const [user, group] = image.user.split(':')
  return [
    ...[toolPath('bwrap'), '--die-with-parent', '--bind', image.root, '/', ...image.base],
    ...volumes.flatMap(({ folder, mountPath, readOnly }) => [
      '--perms',
      '0755',
      '--dir',
      mountPath,
      readOnly ? '--ro-bind' : '--bind',
      folder,
      mountPath,
    ]),
    ...['--remount-ro', '/', '--chdir', image.workdir, '--setenv', 'PATH', NODE_BIN],
    ...['/usr/bin/setpriv', `--reuid=${user}`, `--regid=${group}`, '--clear-groups', '--no-new-privs'],
    ...['--bounding-set=-all', '--pdeathsig=KILL', ...image.entrypoint, ...image.cmd],
  ]
}
