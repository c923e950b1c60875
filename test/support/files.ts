// Users' files, made in memory and read as the commands read them.

import { zipSync } from 'fflate'
import { vi } from 'vitest'
import { readInputs } from '../../cli/files/inputs.js'

export const model = (shape: number[], max = 255) => ({ shape, min: [0], max: [max] })
export const range = (length: number) => Array.from({ length }, (_, i) => i)

export async function collect<T>(entries: AsyncIterable<T>) {
  const all: T[] = []
  for await (const entry of entries) all.push(entry)
  return all
}

export function fileReading(write) {
  // The readers print their warnings too, which would bury the tests' own report.
  vi.spyOn(process.stderr, 'write').mockReturnValue(true)
  async function entries(content: string | Uint8Array, input, options?) {
    const path = write('input.dat', content)
    const all = await collect(readInputs([path], input, options))
    return all.map((entry) => ({ ...entry, name: entry.name.slice(path.length) }))
  }
  return {
    /** Each input's values, or its fault. */
    read: async (...args) =>
      (await entries(...args)).map((entry) => ('error' in entry ? entry.error.message : [...entry.input])),
    /** What follows the path in each input's name, such as its line. */
    places: async (...args) => (await entries(...args)).map(({ name }) => name),
    warnings: async (...args) => (await entries(...args)).flatMap(({ warning }) => warning ?? []),
  }
}

export function npy(descr: string, shape: number[], data: Uint8Array = Buffer.alloc(0), fortran = false) {
  const header = `{'descr': '${descr}', 'fortran_order': ${fortran ? 'True' : 'False'}, 'shape': (${shape},), }`
  return Buffer.concat([
    Buffer.from('\x93NUMPY\x01\x00\x76\x00', 'latin1'),
    Buffer.from(`${header.padEnd(117)}\n`),
    data,
  ])
}

export function zip(members: Record<string, string | Uint8Array>, level = 6) {
  const entries = Object.entries(members).map(([name, content]) => [name, Buffer.from(content)])
  return Buffer.from(zipSync(Object.fromEntries(entries), { level }))
}

/** Each sheet is its cells by address, row by row. `{ xml }` is what follows a cell's address. */
export function workbook(sheets, settings = '') {
  const schemas = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships'
  const names = Object.keys(sheets)
  function sheetXml(cells) {
    const rows = new Map()
    for (const [address, value] of Object.entries(cells)) {
      const row = address.replace(/\D+/, '')
      const content =
        value.xml ??
        (typeof value === 'number' ? `><v>${value}</v>` : ` t="inlineStr"><is><t>${value}</t></is>`)
      rows.set(row, `${rows.get(row) ?? ''}<c r="${address}"${content}</c>`)
    }
    return `<worksheet><sheetData>${Array.from(rows, ([row, xml]) => `<row r="${row}">${xml}</row>`).join('')}</sheetData></worksheet>`
  }
  const listed = names.map((name, i) => `<sheet name="${name}" sheetId="${i + 1}" r:id="r${i}"/>`)
  const links = names.map(
    (_, i) => `<Relationship Id="r${i}" Type="${schemas}/worksheet" Target="worksheets/${i}.xml"/>`,
  )
  return zip({
    'xl/workbook.xml': `<workbook xmlns:r="${schemas}"><sheets>${listed.join('')}</sheets>${settings}</workbook>`,
    'xl/_rels/workbook.xml.rels': `<Relationships>${links.join('')}</Relationships>`,
    ...Object.fromEntries(names.map((name, i) => [`xl/worksheets/${i}.xml`, sheetXml(sheets[name])])),
  })
}
