import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { saltIn } from '../../cli/predict/checksum.js'
import { newFolder } from '../support/server.js'

const fileIn = (folder) => join(folder, `.veil-salt-${process.getuid()}`)

test("a folder's salt is made once, and stored after its format's version", async () => {
  const folder = newFolder()
  const salt = await saltIn(folder)
  expect(salt).toHaveLength(32)
  expect(readFileSync(fileIn(folder))).toEqual(Buffer.concat([Buffer.from('veil-salt\x01'), salt]))
  expect(await saltIn(folder)).toEqual(salt)
})

test.each([
  ['of a newer format', `veil-salt\x02${'s'.repeat(64)}`, /has format 2.*needs a newer Veil/],
  ['cut short', `veil-salt\x01${'s'.repeat(31)}`, /is damaged/],
  ['without its signature', 's'.repeat(42), /is damaged/],
  ['empty', '', /is damaged/],
])('a salt file that is %s is refused, and left as it is', async (_, content, message) => {
  const folder = newFolder()
  writeFileSync(fileIn(folder), content)
  await expect(saltIn(folder)).rejects.toThrow(message)
  expect(readFileSync(fileIn(folder), 'utf8')).toBe(content)
})
