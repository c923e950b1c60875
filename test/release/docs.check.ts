// Runs the commands and programs in README.md and docs/. docs/architecture.md explains the marks on a fence.

import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { packagePath } from '../../common/paths.js'
import { veilCommands } from '../support/commands.js'
import { newFolder } from '../support/server.js'
import { freePorts, lacksTool, toolPath } from '../support/tools.js'
import { pages, readPage } from './markdown.js'
import { inBackground, isolated, Shell } from './shell.js'
import { STAND_INS } from './stand-ins.js'

const MARKS = [undefined, 'server', 'run', 'proxy', 'not-run', 'excerpt']
const SERVE_LINE = /^((?:npx )?veil serve .*?)(?: &)?(?: +#.*)?$/gm
const STRICT_TSC = 'tsc --strict --module nodenext --types node --skipLibCheck --checkJs'

const commands = await veilCommands()
const { scripts } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'))
/** Shared by the pages, so that keys are made once. */
const home = newFolder()

const isProgram = ({ language }) => ['ts', 'js'].includes(language)
const isPython = ({ language, mark }) => language === 'python' && mark === 'run'
const joinLines = (script) => script.replaceAll('\\\n', ' ')

/** A folder in which Veil is installed, and which has the paths that the docs name. */
async function newReader() {
  const folder = newFolder()
  const link = (target, name) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    symlinkSync(packagePath(target), join(folder, name))
  }
  cpSync(packagePath('examples'), join(folder, 'examples'), { recursive: true })
  for (const path of ['dist', 'proto', 'node_modules/sharp', 'node_modules/@types']) link(path, path)
  link('.', 'node_modules/veil-inference')
  link('cli/veil.js', 'node_modules/.bin/veil')
  link('node_modules/.bin/tsc', 'node_modules/.bin/tsc')
  const [port] = await freePorts(1)
  const PATH = `${join(folder, 'node_modules/.bin')}:${process.env.PATH}`
  const shell = new Shell(folder, { ...isolated(home, port), PATH })
  onTestFinished(() => shell.close())
  return { shell, onOwnPort: (code) => code.replace(/(localhost|127\.0\.0\.1):50051/g, `127.0.0.1:${port}`) }
}

/** The commands, flags and npm scripts that a line names, and that do not exist. */
function unknownIn(line) {
  const unknown = Array.from(line.matchAll(/\bnpm run (?:--silent )?([\w:-]+)/g))
    .filter(([, script]) => !(script in scripts))
    .map(([text]) => text)
  for (const [, words] of line.matchAll(/(?:^|npx |[|;&] )veil ([a-z][^|;&#]*)/g)) {
    const [first, second] = words.split(' ')
    const command = commands.get(`veil ${first} ${second}`) ?? commands.get(`veil ${first}`)
    const known = ['--help', ...(command?.options.map(({ long }) => long) ?? [])]
    const flags = (words.match(/(?<![\w-])--[a-z][\w-]*/g) ?? []).filter((flag) => !known.includes(flag))
    if (!command || flags.length > 0) unknown.push(['veil', first, ...flags].join(' '))
  }
  return unknown
}

describe.each(pages.map((page) => [page.path, page]))('%s', (path, { blocks, spans, links }) => {
  test('links to files and headings that exist', () => {
    const isBroken = (link) => {
      const [file, anchor] = link.split('#')
      const target = file ? join(dirname(path), file) : path
      return !existsSync(packagePath(target)) || (anchor && !readPage(target).anchors.includes(anchor))
    }
    expect(links.filter((link) => !URL.canParse(link)).filter(isBroken)).toEqual([])
  })

  test('names commands and flags that exist', () => {
    expect(blocks.filter(({ mark }) => !MARKS.includes(mark))).toEqual([])
    const lines = blocks.flatMap(({ language, code }) =>
      language === 'sh' ? joinLines(code).split('\n') : [],
    )
    expect([...lines, ...spans].flatMap((line) => unknownIn(line.trim()))).toEqual([])
  })

  const checked = blocks.filter(
    (block) => (isProgram(block) || isPython(block) || block.language === 'sh') && block.mark !== 'excerpt',
  )
  const running = checked.filter(({ mark }) => !['not-run', 'proxy'].includes(mark))
  const programs = checked.filter(isProgram)
  if (running.length + programs.length === 0) return

  const isSkipped = running.some(isPython) && lacksTool('tables-python')
  test.skipIf(isSkipped)('has programs that type-check, and blocks that run', async () => {
    const { shell, onOwnPort } = await newReader()
    await STAND_INS[path]?.(shell.folder)
    for (const { line, language, code } of programs) {
      writeFileSync(join(shell.folder, `line-${line}.m${language}`), onOwnPort(code))
    }
    if (programs.length > 0) await shell.run(`${STRICT_TSC} --outDir out line-*`)
    if (running.some(({ mark }) => mark === 'server')) {
      await shell.run(inBackground('veil serve --models examples/models'))
    }
    // A page's Python is one program, and runs before the commands that take its files.
    const python = running.filter(isPython).map(({ code }) => code)
    if (python.length > 0) {
      writeFileSync(join(shell.folder, 'page.py'), python.join('\n'))
      await shell.run(`${toolPath('tables-python')} page.py`)
    }
    for (const block of running.filter((each) => !isPython(each))) {
      const script = joinLines(onOwnPort(block.code)).replace(SERVE_LINE, (_, serve) => inBackground(serve))
      await shell.run(isProgram(block) ? `node out/line-${block.line}.mjs` : script)
    }
  })
})

test('the docs name every flag', () => {
  const words = new Set(pages.flatMap(({ text }) => text.match(/--[\w-]+/g)))
  const flags = [...commands].flatMap(([name, { options }]) => options.map(({ long }) => [name, long]))
  expect(flags.filter(([, flag]) => !words.has(flag))).toEqual([])
})

test('the example programs type-check', async () => {
  const { shell } = await newReader()
  expect(await shell.run(`${STRICT_TSC} --noEmit examples/programs/*`)).toBe('')
})
