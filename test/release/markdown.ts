// What the docs' checks need from a page: its code blocks, its links, and the anchors of its headings.

import { readdirSync, readFileSync } from 'node:fs'
import { packagePath } from '../../common/paths.js'

const FENCE = /^( *)```(.*)\n([\s\S]*?)^\1```$/gm

export function readPage(path) {
  const text = readFileSync(packagePath(path), 'utf8')
  const blocks = Array.from(text.matchAll(FENCE), ({ 2: info, 3: code, index }) => {
    const [language, mark] = info.split(' ')
    return { language, mark, code, line: text.slice(0, index).split('\n').length }
  })
  const prose = text.replace(FENCE, '')
  const all = (pattern, within = prose) => Array.from(within.matchAll(pattern), (match) => match[1])
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-')
  return {
    path,
    text,
    blocks,
    spans: all(/`([^`]+)`/g).map((span) => span.replaceAll('\n', ' ')),
    links: all(/\]\(([^)\s]+)\)/g, prose.replace(/`[^`]+`/g, '')),
    anchors: all(/^#+ (.*)$/gm).map(anchorOf),
  }
}

const manual = readdirSync(packagePath('docs')).filter((file) => file.endsWith('.md'))
export const pages = ['README.md', 'CHANGELOG.md', ...manual.map((file) => `docs/${file}`)].map(readPage)
